//! The settings as they are now, for a call that may have waited since it was first judged.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use crate::gateway::call::{Call, Method};
use crate::gateway::route::Route;
use crate::harness::{Options, Plan, Spec, Verdict};
use crate::supervisor::Supervisor;
use crate::util::blocking::unblock;

/// A reading of the files is reused for this long, so that a burst of calls from a script shares
/// one.
const READING_LIFE: Duration = Duration::from_millis(10);
const GONE: &str = "meanwhile its toolkit has been removed or disabled";

#[derive(Default)]
pub struct CurrentSettings {
    last_reading: Mutex<Option<(Instant, Arc<Plan>)>>,
}

impl CurrentSettings {
    /// Returns the current spec of the call's toolkit and the current options, or the reason that
    /// the toolkit no longer takes calls.
    pub(super) async fn of(
        &self,
        supervisor: &Supervisor,
        call: &Call<'_>,
        route: &Route,
    ) -> Result<(Arc<Spec>, Arc<Options>), String> {
        // The files themselves are read in two cases. A host that a command has started for itself
        // does not watch them. And any host may lag behind them for a moment, which is too long for
        // a person who edits a rule and then approves a call.
        if !supervisor.is_serving() || call.approved.is_some() {
            return Box::pin(self.in_files(supervisor, call, route)).await;
        }
        let active = supervisor.directory().plan();
        let spec = active.toolkits.get(&route.spec.name).and_then(|toolkit| toolkit.spec());
        // A toolkit of the same name in the other harness is a different toolkit.
        let spec = spec.filter(|spec| spec.key == route.spec.key).ok_or(GONE)?;
        check_readable(&active.plan, &spec, call)?;
        Ok((spec, active.plan.options.clone()))
    }

    async fn in_files(
        &self,
        supervisor: &Supervisor,
        call: &Call<'_>,
        route: &Route,
    ) -> Result<(Arc<Spec>, Arc<Options>), String> {
        let plan = self.read(supervisor).await;
        let known = &route.spec;
        check_readable(&plan, known, call)?;
        let entry = plan.entries.iter().find(|entry| entry.name == known.name);
        let spec = match entry.map(|entry| &entry.verdict) {
            Some(Verdict::Run(spec)) if spec.key == known.key => spec,
            Some(Verdict::Broken(_)) => known,
            _ => return Err(GONE.into()),
        };
        Ok((spec.clone(), plan.options.clone()))
    }

    async fn read(&self, supervisor: &Supervisor) -> Arc<Plan> {
        let mut last_reading = self.last_reading.lock().await;
        if let Some((ended, plan)) = &*last_reading
            && ended.elapsed() < READING_LIFE
        {
            return plan.clone();
        }
        let mut harnesses = supervisor.harnesses().await.clone();
        let plan = Arc::new(unblock(move || harnesses.read()).await);
        *last_reading = Some((Instant::now(), plan.clone()));
        plan
    }
}

/// Refuses a tool call if the toolkit's new rules cannot be read. The last good version of a broken
/// entry goes on running, but it must not take calls under rules that are out of date.
pub(super) fn check_readable(plan: &Plan, spec: &Spec, call: &Call<'_>) -> Result<(), String> {
    match plan.unread_rules.get(&spec.name) {
        Some(why) if call.method == Method::CallTool => {
            let why = why.to_string();
            Err(format!("the new rules of `{}` cannot be read: {}", spec.name, why.trim_end()))
        }
        _ => Ok(()),
    }
}
