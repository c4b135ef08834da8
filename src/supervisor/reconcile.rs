//! Reads a new plan, and sends each toolkit its part. Every reload goes this way.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use indexmap::IndexMap;
use tokio::sync::{Mutex, oneshot};
use tokio::task::JoinError;

use super::actor::ToolkitActor;
use super::context::{Reload, SupervisorContext};
use super::directory::ActivePlan;
use super::failure::{FailureKind, ToolkitFailure};
use super::instance::swapped_folder::find_swap;
use super::login;
use super::machine::{Event, FolderSwap, ReloadTrigger, SyncOutcome};
use super::message::{ActorMessage, SpecOrFailure};
use super::report::Report;
use super::toolkit::Toolkit;
use crate::Diagnostic;
use crate::catalog::cache::Cached;
use crate::harness::{Entry, Harnesses, Plan, Scope, Spec, Verdict, remember, source_digest};
use crate::util::dirs::Dirs;

/// How often a toolkit that is being stopped is checked for having ended.
const STOP_CHECK: Duration = Duration::from_millis(20);

#[derive(Clone)]
pub struct Reconciler {
    pub context: Arc<SupervisorContext>,
    /// The harnesses stay locked while a plan is read and sent out, so that plans are applied in
    /// the order in which they were read.
    pub harnesses: Arc<Mutex<Harnesses>>,
    /// Every toolkit that is in the plan or still has a process. A name has one actor at a time,
    /// which is how an exclusive toolkit that comes back knows of its old process.
    toolkits: Arc<parking_lot::Mutex<HashMap<String, Weak<Toolkit>>>>,
}

/// One toolkit's part of a plan.
struct Part {
    name: String,
    spec: SpecOrFailure,
    /// The toolkit, if the last plan had it.
    kept: Option<Arc<Toolkit>>,
    on_disk: OnDisk,
}

/// What is read from disk for one toolkit, off the thread that serves calls.
#[derive(Default)]
struct OnDisk {
    /// Whether the toolkit was in the last plan, and some version of it has been listed before. A
    /// sync then reports it as reloaded, not as added.
    is_known: bool,
    cached: Cached,
    source: Option<String>,
    folder_swap: Option<FolderSwap>,
    login: Option<SystemTime>,
}

/// A plan that has been sent out, and whose toolkits may still be starting.
#[derive(Default)]
pub struct Applied {
    removed: Vec<String>,
    pending: Vec<Pending>,
}

/// A toolkit that has been sent its part of a plan.
struct Pending {
    name: String,
    is_new: bool,
    is_known: bool,
    outcome: oneshot::Receiver<SyncOutcome>,
}

impl Reconciler {
    pub fn new(harnesses: Harnesses, dirs: Dirs) -> Self {
        let context = Arc::new(SupervisorContext::new(dirs));
        let harnesses = Arc::new(Mutex::new(harnesses));
        let reconciler = Self { context, harnesses, toolkits: Arc::default() };
        reconciler.context.reload.get_or_init(|| reconciler.reload());
        reconciler
    }

    /// The context keeps this function, which therefore holds the context only weakly.
    fn reload(&self) -> Reload {
        let context = Arc::downgrade(&self.context);
        let Self { harnesses, toolkits, .. } = self.clone();
        Box::new(move |name| {
            let context = context.upgrade();
            let harnesses = harnesses.clone();
            let toolkits = toolkits.clone();
            Box::pin(async move {
                let Some(context) = context else { return };
                let reconciler = Self { context, harnesses, toolkits };
                reconciler.apply(&ReloadTrigger::Force(name), Harnesses::read).await;
            })
        })
    }

    pub async fn reconcile(&self, trigger: ReloadTrigger) -> Report {
        let applied = self.apply(&trigger, Harnesses::read).await;
        self.report(applied, &trigger).await
    }

    pub async fn until_stopped(&self, name: &str) {
        self.apply(&ReloadTrigger::FileEvent, Harnesses::read).await;
        while self.context.directory.toolkit(name).is_none() {
            // The actor must have heard of the removal before its snapshot counts.
            tokio::time::sleep(STOP_CHECK).await;
            let toolkit = self.toolkits.lock().get(name).and_then(Weak::upgrade);
            if toolkit.is_none_or(|toolkit| !toolkit.snapshot.load().has_processes) {
                break;
            }
        }
    }

    /// Reads a plan with `read_plan` and sends it out, without waiting for any toolkit.
    pub async fn apply(
        &self,
        trigger: &ReloadTrigger,
        read_plan: fn(&mut Harnesses) -> Plan,
    ) -> Applied {
        let mut harnesses = self.harnesses.clone().lock_owned().await;
        let old = self.context.directory.plan();
        let reading = tokio::task::spawn_blocking({
            let context = self.context.clone();
            let mut unclaimed = old.by_scope();
            let trigger = trigger.clone();
            move || {
                let plan = read_plan(&mut harnesses);
                for location in harnesses.locations() {
                    remember(location, &context.dirs);
                }
                let locations = harnesses.locations().cloned().collect();
                context.installer.isolator.follow_plan(locations, plan.private_files.clone());
                let parts = read_parts(&plan, &mut unclaimed, &trigger, &context);
                (plan, parts, unclaimed, harnesses)
            }
        });
        let (plan, parts, unclaimed, harnesses) = match reading.await {
            Ok(read) => read,
            Err(panic) => return self.keep(&old, panic),
        };

        for toolkit in unclaimed.values() {
            toolkit.report(Event::Removed);
        }
        let mut toolkits = IndexMap::default();
        let mut pending = Vec::new();
        for Part { name, spec, kept, on_disk } in parts {
            let OnDisk { is_known, cached, source, folder_swap, login } = on_disk;
            let is_new = kept.is_none();
            let toolkit = kept.unwrap_or_else(|| self.add(&name, spec.clone(), cached));
            if let Some(trigger) = self.trigger_for(&name, trigger) {
                let (reply, outcome) = oneshot::channel();
                toolkit.send(ActorMessage::PlanApplied {
                    spec,
                    trigger,
                    source,
                    folder_swap,
                    login,
                    reply,
                });
                pending.push(Pending { name: name.clone(), is_new, is_known, outcome });
            }
            toolkits.insert(name, toolkit);
        }
        let removed = old.toolkits.keys().filter(|it| !toolkits.contains_key(*it));
        let applied = Applied { removed: removed.cloned().collect(), pending };
        self.publish(ActivePlan { plan, roots: harnesses.roots(), toolkits });
        applied
    }

    /// Waits until every toolkit that the plan touched is up or has failed.
    async fn report(&self, applied: Applied, trigger: &ReloadTrigger) -> Report {
        let Applied { removed, mut pending } = applied;
        let mut report = Report { removed, ..Report::default() };
        if let ReloadTrigger::Force(only) = trigger {
            pending.retain(|it| it.name == *only);
            report.retain(|name| name == only);
            if pending.is_empty() && report.removed.is_empty() {
                report.fail(only, self.context.directory.plan().why_not_running(only));
            }
        }
        if let ReloadTrigger::SyncOnly(names) = trigger {
            pending.retain(|it| it.is_new || names.contains(&it.name));
        }
        for Pending { name, is_new, is_known, outcome } in pending {
            match outcome.await {
                Ok(SyncOutcome::Failed(failure)) => report.add_failure(&name, failure),
                Ok(_) if is_new => report.added.push(name),
                Ok(SyncOutcome::Added) if is_known => report.reloaded.push(name),
                Ok(SyncOutcome::Added) => report.added.push(name),
                Ok(SyncOutcome::Reloaded) => report.reloaded.push(name),
                Ok(SyncOutcome::Unchanged) => report.unchanged.push(name),
                Err(_) => report.removed.push(name),
            }
        }
        for fault in &self.context.directory.plan().plan.faults {
            report.fail(Report::SETTINGS, fault);
        }
        report
    }

    fn add(&self, name: &str, spec: SpecOrFailure, cached: Cached) -> Arc<Toolkit> {
        let mut toolkits = self.toolkits.lock();
        if let Some(toolkit) = toolkits.get(name).and_then(Weak::upgrade) {
            toolkit.send(ActorMessage::Added(spec, cached));
            return toolkit;
        }
        let toolkit = ToolkitActor::spawn(&self.context, name, spec, cached);
        toolkits.retain(|_, toolkit| toolkit.strong_count() > 0);
        toolkits.insert(name.to_owned(), Arc::downgrade(&toolkit));
        toolkit
    }

    /// Returns the trigger for the toolkit `name`, or `None` if it is to be left alone. A command
    /// that checks one toolkit leaves the others alone.
    fn trigger_for(&self, name: &str, trigger: &ReloadTrigger) -> Option<ReloadTrigger> {
        match trigger {
            ReloadTrigger::Nothing => None,
            ReloadTrigger::Force(only) if only != name => {
                self.context.is_serving().then_some(ReloadTrigger::FileEvent)
            }
            ReloadTrigger::SyncOnly(names) if !names.iter().any(|only| only == name) => {
                Some(ReloadTrigger::FileEvent)
            }
            trigger => Some(trigger.clone()),
        }
    }

    /// Goes on with the `old` plan, since reading a new one has panicked.
    fn keep(&self, old: &ActivePlan, panic: JoinError) -> Applied {
        let fault = Diagnostic::new("the settings could not be read").cause(panic);
        let fault = fault.hint("this is a bug in kitbag; what is running keeps running");
        let plan = Plan { faults: vec![fault], ..old.plan.clone() };
        self.publish(ActivePlan { plan, roots: old.roots.clone(), toolkits: old.toolkits.clone() });
        Applied::default()
    }

    fn publish(&self, new: ActivePlan) {
        let old = self.context.directory.plan();
        for fault in &new.plan.faults {
            if !old.plan.faults.contains(fault) {
                self.context.log_error(fault);
            }
        }
        self.context.directory.publish(new);
    }
}

/// Reads what each toolkit needs from disk. An entry takes its toolkit out of `unclaimed`, so those
/// that are left there have gone from the plan.
fn read_parts(
    plan: &Plan,
    unclaimed: &mut HashMap<(Scope, String), Arc<Toolkit>>,
    trigger: &ReloadTrigger,
    SupervisorContext { installer, dirs, .. }: &SupervisorContext,
) -> Vec<Part> {
    let mut parts = Vec::new();
    for entry in &plan.entries {
        let Some(spec) = spec_of(entry, plan) else { continue };
        let name = entry.name.clone();
        let kept = unclaimed.remove(&(entry.scope, name.clone()));
        let mut on_disk = OnDisk::default();
        if let Ok(spec) = &spec {
            installer.review(spec);
            on_disk = read_from_disk(spec, kept.as_deref(), trigger, dirs);
        }
        parts.push(Part { name, spec, kept, on_disk });
    }
    parts
}

/// Returns an entry's spec, or why it has none. Returns `None` for an entry that gets no actor,
/// such as a disabled one.
fn spec_of(entry: &Entry, plan: &Plan) -> Option<SpecOrFailure> {
    if let Some(waiting) = plan.waiting(entry) {
        return Some(Err(ToolkitFailure::waiting(&entry.name, waiting)));
    }
    match &entry.verdict {
        Verdict::Run(spec) => Some(Ok(spec.clone())),
        Verdict::Broken(why) => {
            let why = why.clone().within(format!("toolkit `{}` cannot be used", entry.name));
            Some(Err(ToolkitFailure::new(FailureKind::Settings, why)))
        }
        _ => None,
    }
}

fn read_from_disk(
    spec: &Spec,
    known: Option<&Toolkit>,
    trigger: &ReloadTrigger,
    dirs: &Dirs,
) -> OnDisk {
    let source_matters = match trigger {
        ReloadTrigger::Nothing => false,
        ReloadTrigger::FileEvent | ReloadTrigger::Force(_) => {
            known.is_none_or(|toolkit| toolkit.has_failed())
        }
        ReloadTrigger::Outdated
        | ReloadTrigger::Sync
        | ReloadTrigger::SyncOnly(_)
        | ReloadTrigger::Check => true,
    };
    OnDisk {
        is_known: known.is_some_and(|it| it.source().is_some() || Cached::exists(dirs, spec)),
        cached: if known.is_none() { Cached::load(dirs, spec) } else { Cached::default() },
        source: if source_matters { spec.folder.as_deref().map(source_digest) } else { None },
        folder_swap: known.and_then(|toolkit| find_swap(toolkit, spec)),
        login: login::last_written(dirs, spec),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::harness::Selection;

    #[tokio::test]
    async fn a_panic_while_the_plan_is_read_fails_the_sync_and_keeps_the_toolkits() {
        let folder = tempfile::tempdir().unwrap();
        let config = folder.path().join("settings.json");
        std::fs::write(&config, r#"{"toolkits": {"a": {"command": "true"}}}"#).unwrap();
        let dirs =
            Dirs { state: folder.path().into(), cache: folder.path().into(), ..Dirs::from_env() };
        let selection = Selection { config: Some(config), ..Selection::default() };
        let reconciler = Reconciler::new(Harnesses::locate(&selection, &dirs).unwrap(), dirs);
        reconciler.reconcile(ReloadTrigger::Nothing).await;

        let applied = reconciler.apply(&ReloadTrigger::Sync, |_| panic!("a bug")).await;
        let report = reconciler.report(applied, &ReloadTrigger::Sync).await;
        assert_eq!(report.failed[0].name, Report::SETTINGS);
        assert!(report.failed[0].error.contains("a bug"), "{report:?}");
        assert!(reconciler.context.directory.toolkit("a").is_some());
        assert_eq!(reconciler.reconcile(ReloadTrigger::Nothing).await.failed, []);
    }
}
