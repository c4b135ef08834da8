//! Beginning attempts, and following them.

use std::sync::Arc;

use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::{Minder, Purpose, Running};
use crate::Diagnostic;
use crate::supervisor::attempt::{Attempt, Basis, Build, Progress};
use crate::supervisor::trouble::Trouble;
use crate::supervisor::{Lane, Lease, State};

impl Minder {
    pub(super) fn lend(&mut self, lane: Lane, caller: oneshot::Sender<Result<Lease, Diagnostic>>) {
        if let Some(instance) = self.toolkit.instance(lane) {
            return drop(caller.send(Ok(Lease::new(instance))));
        }
        let main = self.toolkit.instance(Lane::Main);
        let shown = self.toolkit.shown.lock();
        let refuses =
            shown.spec.is_none() || shown.trouble.as_ref().is_some_and(Trouble::refuses_calls);
        drop(shown);
        let falling_back =
            self.attempts.get(&lane).is_some_and(|it| it.purpose == Purpose::Fallback);
        if let Some(why) =
            self.toolkit.error().filter(|_| refuses && main.is_none() && !falling_back)
        {
            return drop(caller.send(Err(why)));
        }
        if !self.attempts.contains_key(&lane) {
            self.start(lane, Purpose::Serve, main.map(|main| main.build.clone()));
        }
        if let Some(running) = self.attempts.get_mut(&lane) {
            running.callers.retain(|caller| !caller.is_closed());
            running.callers.push(caller);
        }
    }

    pub(super) fn start_main(&mut self, purpose: Purpose) {
        if let Some(main) = self.toolkit.instance(Lane::Main) {
            self.fallback = Some(main.build.clone());
        }
        self.start(Lane::Main, purpose, None);
    }

    /// Begins an attempt, in place of any that is under way in this lane.
    pub(super) fn start(&mut self, lane: Lane, purpose: Purpose, proven: Option<Arc<Build>>) {
        let Some(basis) =
            proven.map(Basis::Proven).or_else(|| self.toolkit.spec().map(Basis::Fresh))
        else {
            return;
        };
        if lane == Lane::Main {
            if let Basis::Fresh(_) = basis {
                self.source = None;
            }
            self.toolkit.shown.lock().stage =
                (purpose != Purpose::Retry).then_some(State::Starting);
        }
        self.last_serial += 1;
        let (site, toolkit, serial) = (self.site.clone(), self.toolkit.clone(), self.last_serial);
        let attempt = Attempt { site, toolkit, serial, lane, known_era: self.known_era };
        let (previous, callers) =
            self.attempts.remove(&lane).map(|it| (it.task, it.callers)).unzip();
        previous.iter().for_each(JoinHandle::abort);
        let task = self.site.tasks.spawn(async move {
            // What it had half installed must be put back first.
            futures_util::future::OptionFuture::from(previous).await;
            attempt.run(basis).await;
        });
        let callers = callers.unwrap_or_default();
        self.attempts
            .insert(lane, Running { serial, purpose, task, has_heard_patron: false, callers });
    }

    pub(super) fn follow(&mut self, serial: u64, progress: Progress) {
        let Some((&lane, running)) = self.attempts.iter_mut().find(|(_, it)| it.serial == serial)
        else {
            return;
        };
        let show = |stage| {
            let mut shown = self.toolkit.shown.lock();
            shown.stage = shown.stage.map(|old| if lane == Lane::Main { stage } else { old });
        };
        match progress {
            Progress::Read(source) if lane == Lane::Main => self.source = Some(source),
            Progress::Read(_) => {}
            Progress::Installing => show(State::Installing),
            Progress::Starting => {
                running.has_heard_patron = true;
                show(State::Starting);
            }
            Progress::Finished(outcome) => {
                let Some(running) = self.attempts.remove(&lane) else { return };
                match outcome {
                    Ok((instance, listing)) => self.switch(running, instance, listing),
                    Err(fault) => self.set_back(lane, running, fault),
                }
            }
        }
    }
}
