use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use quillon_config::spi::Options;
use tokio::runtime::Handle;
use tokio::sync::SetOnce;

use crate::options::ShutdownSettings;
use crate::runner::Runner;
use crate::task::Task;
use crate::{
    PhaseOptions, ShutdownError, ShutdownOptions, ShutdownReason, ShutdownReport, TaskContext,
    TaskResult, graph,
};

pub(crate) struct Shared {
    pub(crate) plan: Mutex<Plan>,
    pub(crate) reason: SetOnce<ShutdownReason>,
    pub(crate) report: SetOnce<ShutdownReport>,
}

/// What is still to run.
pub(crate) struct Plan {
    pub(crate) settings: ShutdownSettings,
    order: Vec<String>,
    /// How many phases of `order` have begun.
    begun: usize,
    tasks: HashMap<String, Vec<Task>>,
    final_tasks: VecDeque<Task>,
    finished: bool,
}

impl Plan {
    pub(crate) fn begin_phase(&mut self) -> Option<(String, Vec<Task>)> {
        let name = self.order.get(self.begun)?;
        self.begun += 1;
        Some((name.clone(), self.tasks.remove(name).unwrap_or_default()))
    }

    pub(crate) fn next_final_task(&mut self) -> Option<Task> {
        let task = self.final_tasks.pop_front();
        self.finished = task.is_none();
        task
    }
}

/// Collects shutdown tasks, and runs them once. Clones share one shutdown.
#[derive(Clone)]
pub struct CoordinatedShutdown {
    shared: Arc<Shared>,
}

impl CoordinatedShutdown {
    /// Checks `options` and orders the phases.
    pub fn new(options: ShutdownOptions) -> Result<Self, ShutdownError> {
        Self::with_settings(options.overrides.apply_to(&ShutdownOptions::defaults()))
    }

    /// For a system, which has read its settings already.
    #[doc(hidden)]
    pub fn with_settings(settings: ShutdownSettings) -> Result<Self, ShutdownError> {
        let plan = Mutex::new(Plan {
            order: graph::order(&settings)?,
            settings,
            begun: 0,
            tasks: HashMap::new(),
            final_tasks: VecDeque::new(),
            finished: false,
        });
        let shared = Shared {
            plan,
            reason: SetOnce::new(),
            report: SetOnce::new(),
        };
        Ok(Self {
            shared: Arc::new(shared),
        })
    }

    /// The phases, in the order in which they run.
    pub fn phases(&self) -> Vec<String> {
        self.shared.plan.lock().order.clone()
    }

    /// Adds a phase or adjusts one, as [`ShutdownOptions::phase`] does, until the shutdown starts.
    /// An error changes nothing.
    pub fn add_phase(&self, name: &str, options: PhaseOptions) -> Result<(), ShutdownError> {
        let mut plan = self.shared.plan.lock();
        if self.is_started() {
            return Err(ShutdownError::Started(name.into()));
        }
        let added = ShutdownOptions::new().phase(name, options);
        let settings = added.overrides.apply_to(&plan.settings);
        plan.order = graph::order(&settings)?;
        plan.settings = settings;
        Ok(())
    }

    /// Adds a task to a phase that has not begun. It will run as a tokio task of its own, and be
    /// cancelled if it is still running at its [deadline](TaskContext::deadline).
    pub fn add_task<F>(
        &self,
        phase: &str,
        name: impl Into<String>,
        task: impl FnOnce(TaskContext) -> F + Send + 'static,
    ) -> Result<(), ShutdownError>
    where
        F: Future<Output = TaskResult> + Send + 'static,
    {
        let name = name.into();
        let mut plan = self.shared.plan.lock();
        let Some(position) = plan.order.iter().position(|known| known == phase) else {
            let known = plan.order.clone();
            return Err(ShutdownError::UnknownPhase {
                name: phase.into(),
                known,
            });
        };
        if position < plan.begun {
            return Err(ShutdownError::PhaseBegun {
                phase: phase.into(),
                task: name,
            });
        }
        plan.tasks
            .entry(phase.into())
            .or_default()
            .push(Task::new(name, task));
        Ok(())
    }

    /// Adds a task to run when all phases are over. Final tasks run one at a time, in the order
    /// they were added, and have no timeout: each must make sure that it ends.
    pub fn add_final_task<F>(
        &self,
        name: impl Into<String>,
        task: impl FnOnce(TaskContext) -> F + Send + 'static,
    ) -> Result<(), ShutdownError>
    where
        F: Future<Output = TaskResult> + Send + 'static,
    {
        let name = name.into();
        let mut plan = self.shared.plan.lock();
        if plan.finished {
            return Err(ShutdownError::Finished(name));
        }
        plan.final_tasks.push_back(Task::new(name, task));
        Ok(())
    }

    /// Starts the shutdown on `runtime` and returns at once. Only the first call has any effect.
    pub fn start(&self, reason: ShutdownReason, runtime: &Handle) {
        if self.shared.reason.set(reason.clone()).is_err() {
            return;
        }
        // The overall deadline counts from now, on this runtime's clock, which may be virtual.
        let runner = {
            let _clock = runtime.enter();
            Runner::new(Arc::clone(&self.shared), reason)
        };
        runtime.spawn(runner.run());
    }

    /// Whether [`start`](Self::start) has been called.
    pub fn is_started(&self) -> bool {
        self.shared.reason.initialized()
    }

    /// Waits until the shutdown has started, and tells why. Cancel safe.
    pub async fn started(&self) -> ShutdownReason {
        self.shared.reason.wait().await.clone()
    }

    /// Waits until the shutdown is over, without starting it. Every caller gets the same report.
    ///
    /// Cancel safe: the shutdown goes on whether or not anyone waits.
    pub async fn finished(&self) -> ShutdownReport {
        self.shared.report.wait().await.clone()
    }
}

impl fmt::Debug for CoordinatedShutdown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CoordinatedShutdown")
            .field("reason", &self.shared.reason.get())
            .finish_non_exhaustive()
    }
}
