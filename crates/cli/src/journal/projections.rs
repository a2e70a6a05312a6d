//! `quillon journal projections` and `forget`.

use clap::Args;
use quillon::ActorPath;
use quillon::persistence::Journal;

use crate::Result;
use crate::terminal::{Output, confirm, inert};

pub(super) async fn list(journal: &Journal, out: &mut Output) -> Result {
    let known = journal.projections().await?;
    if out.json {
        return known.iter().try_for_each(|it| out.value(it));
    }
    let header = ["PROJECTION", "SOURCE", "OFFSET"].map(String::from);
    let rows = known
        .into_iter()
        .map(|it| [it.projection, it.source, it.offset.to_string()]);
    Ok(out.table([header].into_iter().chain(rows))?)
}

#[derive(Args)]
pub(super) struct Forget {
    /// The projection's path, such as /user/statement
    projection: String,
    /// Only its offset in this source, such as tag:accounts
    #[arg(long)]
    source: Option<String>,
    /// Do not ask
    #[arg(long)]
    force: bool,
}

impl Forget {
    /// Whether `path` is the one given, with or without its system.
    fn names(&self, path: &str) -> bool {
        let parsed = path.parse::<ActorPath>();
        path == self.projection || parsed.is_ok_and(|it| it.local() == self.projection)
    }

    pub(super) async fn run(&self, journal: &Journal, out: &mut Output) -> Result {
        let mut chosen = journal.projections().await?;
        chosen.retain(|it| {
            self.names(&it.projection)
                && self
                    .source
                    .as_ref()
                    .is_none_or(|source| it.source == *source)
        });
        if chosen.is_empty() {
            return Err(
                "no such projection has run; `quillon journal projections` lists them".into(),
            );
        }
        if chosen
            .iter()
            .any(|it| it.projection != chosen[0].projection)
        {
            return Err("several systems have such a projection; give the whole path, as `quillon journal projections` lists it".into());
        }
        for it in &chosen {
            let line = format!(
                "{} has read {} up to offset {}.",
                it.projection, it.source, it.offset
            );
            eprintln!("{}", inert(&line));
        }
        eprintln!(
            "Events that it has not read may then be deleted. If it runs again, it begins with the first that is left."
        );
        if !self.force {
            confirm("Forget it?")?;
        }
        for it in &chosen {
            journal.forget_projection(it).await?;
            match out.json {
                true => out.value(it)?,
                false => out.line(&format!("Forgot {} on {}.", it.projection, it.source))?,
            }
        }
        Ok(())
    }
}
