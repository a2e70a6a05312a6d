//! Checks the settings and puts the phases in order.

use std::collections::{BTreeMap, BTreeSet};

use quillon_config::spi::Invalid;

use crate::ShutdownError;
use crate::options::ShutdownSettings;
use crate::phase::BUILT_IN;

/// Why the phases cannot be ordered: for a caller in code, and with the keys that are at fault.
pub(crate) struct Flaw {
    pub(crate) error: ShutdownError,
    pub(crate) invalid: Invalid,
}

impl Flaw {
    fn new(error: ShutdownError, key: &[&str]) -> Self {
        let (last, blocks) = key.split_last().expect("a key has a name");
        let invalid = blocks
            .iter()
            .rfold(Invalid::new(last, &error), |it, block| it.under(block));
        Self { error, invalid }
    }
}

impl From<Flaw> for ShutdownError {
    fn from(flaw: Flaw) -> Self {
        flaw.error
    }
}

/// A phase runs as soon as its `after` phases are over. One with only `before` is not due by
/// itself: it is pulled in by the first phase that it precedes.
pub(crate) fn order(settings: &ShutdownSettings) -> Result<Vec<String>, Flaw> {
    check_timeouts(settings)?;
    let mut walk = Walk {
        nodes: nodes(settings)?,
        due: BTreeSet::new(),
        order: Vec::new(),
    };
    let names = Vec::from_iter(walk.nodes.keys().copied());
    let mut others = BUILT_IN.into_iter().chain(names);
    while let Some(name) = walk.due.pop_first().or_else(|| others.next()) {
        walk.place(name).map_err(|it| cycle(settings, &it))?;
    }
    Ok(walk.order)
}

fn check_timeouts(settings: &ShutdownSettings) -> Result<(), Flaw> {
    let zero = |key: &[&str]| Err(Flaw::new(ShutdownError::ZeroTimeout(key.join(".")), key));
    if settings.timeout.is_zero() {
        return zero(&["timeout"]);
    }
    if settings.phase_timeout.is_zero() {
        return zero(&["phase-timeout"]);
    }
    let mut names = settings.phases.keys();
    match names.find(|name| settings.timeout_of(name).is_zero()) {
        Some(name) => zero(&["phases", name, "timeout"]),
        None => Ok(()),
    }
}

#[derive(Default)]
struct Node<'a> {
    /// The phases that must run before this one.
    predecessors: Vec<&'a str>,
    /// The user's phases that name this one in their `after`.
    followers: Vec<&'a str>,
    /// How many phases of its own `after` are not placed yet.
    awaited: usize,
    /// Its place in [`Walk::place`]'s stack, once it has been there.
    depth: Option<usize>,
    placed: bool,
}

fn nodes(settings: &ShutdownSettings) -> Result<BTreeMap<&str, Node<'_>>, Flaw> {
    let names = settings.phases.keys().map(String::as_str).chain(BUILT_IN);
    let mut nodes = BTreeMap::from_iter(names.map(|name| (name, Node::default())));
    for two in BUILT_IN.windows(2) {
        nodes.entry(two[1]).or_default().predecessors.push(two[0]);
    }
    for (name, phase) in &settings.phases {
        let (after, before) = (phase.runs_after(), phase.runs_before());
        let is_built_in = BUILT_IN.contains(&name.as_str());
        if after.is_empty() && before.is_empty() && !is_built_in {
            let error = ShutdownError::Unplaced(name.clone());
            return Err(Flaw::new(error, &["phases", name]));
        }
        for (side, others) in [("after", after), ("before", before)] {
            if let Some(other) = others.iter().find(|it| !nodes.contains_key(it.as_str())) {
                let error = ShutdownError::UnknownPhase {
                    name: other.clone(),
                    known: nodes.keys().map(|&name| name.into()).collect(),
                };
                return Err(Flaw::new(error, &["phases", name, side]));
            }
        }
        for earlier in after {
            nodes.entry(name).or_default().predecessors.push(earlier);
            if !is_built_in {
                nodes.entry(name).or_default().awaited += 1;
                nodes.entry(earlier).or_default().followers.push(name);
            }
        }
        for later in before {
            nodes.entry(later).or_default().predecessors.push(name);
        }
    }
    Ok(nodes)
}

/// Blames each `after` and `before` that links two phases of the cycle.
fn cycle(settings: &ShutdownSettings, phases: &[&str]) -> Flaw {
    let error = ShutdownError::Cycle(phases.iter().map(|&name| name.into()).collect());
    let members = BTreeSet::from_iter(phases.iter().copied());
    let mut links = Vec::new();
    for (name, phase) in members
        .iter()
        .filter_map(|&it| settings.phases.get_key_value(it))
    {
        for (side, others) in [
            ("after", phase.runs_after()),
            ("before", phase.runs_before()),
        ] {
            if others.iter().any(|other| members.contains(other.as_str())) {
                links.push(["phases", name, side]);
            }
        }
    }
    // The built-in order has no cycle, so there is such a link.
    let mut flaw = Flaw::new(error, &links[0]);
    flaw.invalid = links[1..]
        .iter()
        .fold(flaw.invalid, |it, key| it.or_at(key));
    flaw
}

struct Walk<'a> {
    nodes: BTreeMap<&'a str, Node<'a>>,
    /// The user's phases whose `after` phases are all placed.
    due: BTreeSet<&'a str>,
    order: Vec<String>,
}

impl<'a> Walk<'a> {
    /// Places the predecessors of `name`, depth first, and then `name`. The error is a cycle.
    fn place(&mut self, name: &'a str) -> Result<(), Vec<&'a str>> {
        // Each phase that waits, with its predecessors that are still to be visited.
        let mut stack: Vec<(&str, std::vec::IntoIter<&str>)> = Vec::new();
        let mut next = Some(name);
        loop {
            if let Some(name) = next {
                let node = self.nodes.entry(name).or_default();
                match node.depth {
                    _ if node.placed => {}
                    Some(start) => {
                        let waiting = stack[start..].iter().map(|(name, _)| *name);
                        return Err(waiting.chain([name]).rev().collect());
                    }
                    None => {
                        node.depth = Some(stack.len());
                        stack.push((name, std::mem::take(&mut node.predecessors).into_iter()));
                    }
                }
            } else if let Some((name, _)) = stack.pop() {
                self.append(name);
            }
            match stack.last_mut() {
                Some((_, predecessors)) => next = predecessors.next(),
                None => return Ok(()),
            }
        }
    }

    fn append(&mut self, name: &'a str) {
        self.order.push(name.into());
        let node = self.nodes.entry(name).or_default();
        node.placed = true;
        for follower in std::mem::take(&mut node.followers) {
            let node = self.nodes.entry(follower).or_default();
            node.awaited -= 1;
            if node.awaited == 0 {
                self.due.insert(follower);
            }
        }
    }
}
