//! Runs the plan.
//!
//! 1. The plan's lock is never held while a task is run or dropped, so tasks may add tasks.
//! 2. The report is published when the runner is dropped, so that waiters get one even if the
//!    runtime goes away. Every task that did not succeed is in it.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use tokio::task::{JoinError, JoinHandle};
use tokio::time::{Instant, timeout_at};

use crate::budget::Budget;
use crate::coordinator::Shared;
use crate::task::Task;
use crate::{FailureCause, ShutdownReason, ShutdownReport, TaskContext, TaskFailure, TaskResult};

struct Running {
    phase: Option<String>,
    name: String,
    handle: JoinHandle<TaskResult>,
}

pub(crate) struct Runner {
    shared: Arc<Shared>,
    reason: ShutdownReason,
    budget: Budget,
    running: VecDeque<Running>,
    failures: Vec<TaskFailure>,
}

impl Runner {
    pub(crate) fn new(shared: Arc<Shared>, reason: ShutdownReason) -> Self {
        let budget = Budget::starting_now(shared.plan.lock().settings.timeout);
        Self {
            shared,
            reason,
            budget,
            running: VecDeque::new(),
            failures: Vec::new(),
        }
    }

    pub(crate) async fn run(mut self) {
        tracing::debug!(reason = %self.reason, "shutting down");
        while let Some((phase, tasks)) = self.begin_phase() {
            self.run_phase(&phase, tasks).await;
        }
        while let Some(task) = self.next_final_task() {
            self.spawn(None, task, self.budget.end());
            let outcome = (&mut self.running[0].handle).await;
            self.settle_oldest(cause_of(outcome));
        }
    }

    async fn run_phase(&mut self, phase: &str, tasks: Vec<Task>) {
        let began = Instant::now();
        let timeout = self.shared.plan.lock().settings.timeout_of(phase);
        let Some(deadline) = self.budget.deadline(phase, timeout, began) else {
            return self.discard(Some(phase), tasks, &FailureCause::Skipped);
        };
        for task in tasks {
            self.spawn(Some(phase), task, deadline);
        }
        while let Some(oldest) = self.running.front_mut() {
            let cause = match timeout_at(deadline, &mut oldest.handle).await {
                Ok(outcome) => cause_of(outcome),
                Err(_) => Some(FailureCause::TimedOut(deadline - began)),
            };
            self.settle_oldest(cause);
        }
    }

    fn spawn(&mut self, phase: Option<&str>, Task { name, body }: Task, deadline: Instant) {
        let context = TaskContext {
            reason: self.reason.clone(),
            deadline,
        };
        // The closure is called inside the task, where a panic in it is caught too.
        let handle = tokio::spawn(async move { body(context).await });
        self.running.push_back(Running {
            phase: phase.map(Into::into),
            name,
            handle,
        });
    }

    fn settle_oldest(&mut self, cause: Option<FailureCause>) {
        if let (Some(task), Some(cause)) = (self.running.pop_front(), cause) {
            task.handle.abort();
            self.record(TaskFailure {
                phase: task.phase,
                task: task.name,
                cause,
            });
        }
    }

    fn discard(&mut self, phase: Option<&str>, tasks: Vec<Task>, cause: &FailureCause) {
        for Task { name, body } in tasks {
            // What the closure captured may panic when dropped; the later phases must still run.
            let _ = catch_unwind(AssertUnwindSafe(|| drop(body)));
            let phase = phase.map(Into::into);
            self.record(TaskFailure {
                phase,
                task: name,
                cause: cause.clone(),
            });
        }
    }

    fn record(&mut self, failure: TaskFailure) {
        tracing::warn!("shutdown {failure}");
        self.failures.push(failure);
    }

    fn begin_phase(&self) -> Option<(String, Vec<Task>)> {
        self.shared.plan.lock().begin_phase()
    }

    fn next_final_task(&self) -> Option<Task> {
        self.shared.plan.lock().next_final_task()
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        while !self.running.is_empty() {
            self.settle_oldest(Some(FailureCause::Interrupted));
        }
        while let Some((phase, tasks)) = self.begin_phase() {
            self.discard(Some(&phase), tasks, &FailureCause::Interrupted);
        }
        while let Some(task) = self.next_final_task() {
            self.discard(None, vec![task], &FailureCause::Interrupted);
        }
        let _ = self.shared.report.set(ShutdownReport {
            reason: self.reason.clone(),
            elapsed: self.budget.elapsed(),
            failures: std::mem::take(&mut self.failures),
        });
    }
}

fn cause_of(outcome: Result<TaskResult, JoinError>) -> Option<FailureCause> {
    Some(match outcome.map_err(JoinError::try_into_panic) {
        Ok(Ok(())) => return None,
        Ok(Err(error)) => FailureCause::Failed(error.into()),
        Err(Ok(panic)) => {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
            FailureCause::Panicked(text.unwrap_or("(not a string)").into())
        }
        Err(Err(_cancelled)) => FailureCause::Interrupted,
    })
}
