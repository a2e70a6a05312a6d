//! Checks the options and puts the phases in order.

use std::collections::{BTreeMap, BTreeSet};

use crate::phase::BUILT_IN;
use crate::{ShutdownError, ShutdownOptions};

/// Each phase, with the phases that must run before it.
type Predecessors<'a> = BTreeMap<&'a str, Vec<&'a str>>;

pub(crate) fn order(options: &ShutdownOptions) -> Result<Vec<String>, ShutdownError> {
    check_timeouts(options)?;
    let graph = predecessors(options)?;
    let mut walk = Walk {
        graph: &graph,
        placed: BTreeSet::new(),
        path: vec![],
        order: vec![],
    };
    loop {
        // A phase with only `before` is not due by itself: it is pulled in by the phase it precedes.
        let due = options.phases().filter_map(|(name, phase)| {
            let after = phase.runs_after();
            let ready = after
                .iter()
                .all(|earlier| walk.placed.contains(earlier.as_str()));
            (ready && !after.is_empty() && !BUILT_IN.contains(&name)).then_some(name)
        });
        let mut candidates = due.chain(BUILT_IN).chain(graph.keys().copied());
        let next = candidates.find(|name| !walk.placed.contains(name));
        drop(candidates);
        match next {
            Some(name) => walk.place(name)?,
            None => return Ok(walk.order),
        }
    }
}

fn check_timeouts(options: &ShutdownOptions) -> Result<(), ShutdownError> {
    if options.get_timeout().is_zero() {
        return Err(ShutdownError::ZeroTimeout("timeout".into()));
    }
    match options
        .phases()
        .find(|(name, _)| options.get_phase_timeout(name).is_zero())
    {
        Some((name, _)) => Err(ShutdownError::ZeroTimeout(format!("phases.{name}.timeout"))),
        None => Ok(()),
    }
}

fn predecessors(options: &ShutdownOptions) -> Result<Predecessors<'_>, ShutdownError> {
    let names = BUILT_IN
        .into_iter()
        .chain(options.phases().map(|(name, _)| name));
    let mut graph: Predecessors = names.map(|name| (name, Vec::new())).collect();
    let mut edges: Vec<(&str, &str)> = BUILT_IN.windows(2).map(|two| (two[0], two[1])).collect();
    for (name, phase) in options.phases() {
        let (after, before) = (phase.runs_after(), phase.runs_before());
        if after.is_empty() && before.is_empty() && !BUILT_IN.contains(&name) {
            return Err(ShutdownError::Unplaced(name.into()));
        }
        if let Some(other) = after
            .iter()
            .chain(before)
            .find(|p| !graph.contains_key(p.as_str()))
        {
            let known = graph.keys().map(|&name| name.into()).collect();
            return Err(ShutdownError::UnknownPhase {
                name: other.clone(),
                known,
            });
        }
        edges.extend(after.iter().map(|earlier| (earlier.as_str(), name)));
        edges.extend(before.iter().map(|later| (name, later.as_str())));
    }
    for (earlier, later) in edges {
        graph.entry(later).or_default().push(earlier);
    }
    Ok(graph)
}

struct Walk<'a> {
    graph: &'a Predecessors<'a>,
    placed: BTreeSet<&'a str>,
    /// The phases that wait for the one being placed.
    path: Vec<&'a str>,
    order: Vec<String>,
}

impl<'a> Walk<'a> {
    fn place(&mut self, name: &'a str) -> Result<(), ShutdownError> {
        if self.placed.contains(name) {
            return Ok(());
        }
        if let Some(start) = self.path.iter().position(|&waiting| waiting == name) {
            let cycle = self.path[start..].iter().chain([&name]).rev();
            return Err(ShutdownError::Cycle(
                cycle.map(|&name| name.into()).collect(),
            ));
        }
        self.path.push(name);
        for &earlier in &self.graph[name] {
            self.place(earlier)?;
        }
        self.path.pop();
        self.placed.insert(name);
        self.order.push(name.into());
        Ok(())
    }
}
