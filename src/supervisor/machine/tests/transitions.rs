use super::*;

#[test]
fn a_cached_toolkit_starts_at_its_first_call_and_only_once() {
    let mut model = Model::new();
    model.wanted = Some(Version { number: 1, policy: PLAIN });
    model.step(Event::Added { policy: Ok(PLAIN), cached: Some(("source".into(), Duration::ZERO)) });
    let sync = model.apply(ReloadTrigger::Outdated, |_| {});
    assert_eq!((model.machine.state(), model.answer_of(sync)), (State::Idle, "Unchanged"));

    let calls = [model.call(Main), model.call(Main)];
    model.step(Event::InstallBegan(model.newest()));
    assert_eq!(model.machine.state(), State::Installing);
    model.come_up();
    assert_eq!(calls.map(|call| model.answer_of(call)), ["v1", "v1"]);
    assert_eq!((model.machine.state(), model.processes.len()), (State::Ready, 1));
}

#[test]
fn lists_that_are_a_day_old_are_refreshed_by_an_instance_that_does_not_stay() {
    let mut model = Model::serving(PLAIN);
    model.step(Event::WentIdle(1));
    model.exit(1);
    assert_eq!(model.fire_timer(), Some(LIST_LIFE));
    model.come_up();
    assert_eq!((model.machine.state(), model.processes[&2].stage), (State::Idle, Stage::Ending));
}

#[test]
fn the_old_version_serves_until_the_new_one_is_ready() {
    let mut model = Model::serving(PLAIN);
    let sync = model.release(PLAIN);
    model.finish_install(2);
    assert_eq!((model.serves(), model.answer_of(sync)), (Some(1), "waiting"));
    model.succeed(2, Vec::new());
    assert_eq!((model.serves(), model.answer_of(sync)), (Some(2), "Reloaded"));
    assert!(!model.processes[&1].was_killed);
}

#[test]
fn after_a_failed_update_the_old_version_stays_even_when_idle() {
    let mut model = Model::serving(PLAIN);
    let sync = model.release(PLAIN);
    model.fail(2, FailureKind::Start);
    model.step(Event::WentIdle(1));
    assert_eq!((model.serves(), model.answer_of(sync)), (Some(1), "Permanent"));
    assert_eq!(model.machine.timer(), None);
}

#[test]
fn an_exclusive_update_kills_the_old_instance_only_after_the_drain_limit() {
    let mut model = Model::serving(EXCLUSIVE);
    model.release(EXCLUSIVE);
    assert_eq!(model.serves(), Some(1));
    model.finish_install(2);
    let call = model.call(Main);
    assert!(!model.processes[&1].was_killed);
    assert_eq!(model.fire_timer(), Some(DRAIN_LIMIT));
    assert!(model.processes[&1].was_killed);

    model.exit(1);
    model.succeed(2, Vec::new());
    assert_eq!(model.answer_of(call), "v2");
}

#[test]
fn an_update_of_a_toolkit_that_keeps_data_in_its_install_waits_for_the_old_process() {
    let mut model = Model { keeps_data: true, ..Model::serving(PLAIN) };
    model.release(PLAIN);
    model.finish_install(2);
    assert_eq!((model.serves(), model.processes[&2].stage), (None, Stage::Installed));
}

#[test]
fn an_instance_that_is_no_longer_held_back_is_replaced_but_not_again_after_a_failure() {
    let mut model = Model::serving(PLAIN);
    model.step(Event::NoLongerHeldBack(1));
    model.step(Event::NoLongerHeldBack(1));
    assert_eq!(model.processes.len(), 2);
    model.fail(2, FailureKind::Start);
    model.exit(2);
    model.step(Event::NoLongerHeldBack(1));
    assert_eq!(model.processes.len(), 1);
}

#[test]
fn an_exclusive_toolkit_goes_back_to_its_last_good_version_through_two_bad_ones() {
    let mut model = Model::serving(EXCLUSIVE);
    model.release(EXCLUSIVE);
    model.finish_install(2);
    model.exit(1);
    model.fail(2, FailureKind::Start);
    model.exit(2);
    let call = model.call(Main);

    let sync = model.release(EXCLUSIVE);
    model.exit(3);
    model.fail(4, FailureKind::Permanent);
    model.exit(4);
    model.come_up();
    assert_eq!([call, sync].map(|it| model.answer_of(it)), ["v1", "Permanent"]);
}

#[test]
fn an_exclusive_toolkit_that_comes_back_waits_for_its_old_process() {
    let mut model = Model::serving(EXCLUSIVE);
    model.remove();
    let refused = model.call(Main);
    assert_eq!(model.answer_of(refused), "Dismissed");
    model.release(EXCLUSIVE);
    model.finish_install(2);
    assert_eq!(model.processes[&2].stage, Stage::Installed);
    model.exit(1);
    assert_eq!(model.processes[&2].stage, Stage::Spawned);
}

#[test]
fn a_start_that_keeps_failing_is_retried_four_times_and_then_after_an_edit() {
    let mut model = Model::new();
    model.release(PLAIN);
    let pauses = std::iter::from_fn(|| {
        model.fail(model.newest(), FailureKind::Start);
        model.fire_timer().map(|pause| pause.as_millis())
    });
    assert_eq!(pauses.collect::<Vec<_>>(), [250, 500, 1000, 2000]);
    let call = model.call(Main);
    assert_eq!((model.machine.state(), model.answer_of(call)), (State::Failed, "Start"));

    model.apply(ReloadTrigger::Sync, |_| {});
    model.finish_install(model.newest());
    model.fail(model.newest(), FailureKind::Permanent);
    model.apply(ReloadTrigger::FileEvent, |update| update.source = Some("source".into()));
    assert_eq!(model.machine.state(), State::Failed);
    model.apply(ReloadTrigger::FileEvent, |update| update.source = Some("edited".into()));
    assert_eq!(model.machine.state(), State::Starting);
}

#[test]
fn a_source_that_changes_at_each_start_is_reloaded_ever_more_rarely_but_an_edit_at_once() {
    let mut model = Model::serving(PLAIN);
    let change = |model: &mut Model, source: &str| {
        model.apply(ReloadTrigger::Outdated, |update| update.source = Some(source.into()));
    };
    let pauses = [(); 5].map(|()| {
        change(&mut model, "written");
        let pause = model.fire_timer().unwrap_or_default();
        model.come_up();
        pause.as_secs()
    });
    assert_eq!(pauses, [0, 0, 1, 4, 16]);

    change(&mut model, "written");
    model.now += Duration::from_secs(2);
    change(&mut model, "written");
    assert!(model.machine.has_postponed_reload() && !model.machine.is_starting());
    change(&mut model, "edited");
    assert!(model.machine.is_starting() && !model.machine.has_postponed_reload());
}

#[test]
fn writes_at_any_steady_time_after_a_start_are_paced_and_a_person_s_saves_are_not() {
    let pauses_for = |delays_in_ms: [u64; 6]| {
        let mut model = Model::serving(PLAIN);
        delays_in_ms.map(|delay| {
            model.now += Duration::from_millis(delay);
            model.apply(ReloadTrigger::Outdated, |update| update.source = Some("new".into()));
            let pause = model.fire_timer().unwrap_or_default();
            model.come_up();
            pause.as_secs()
        })
    };
    let paced = [0, 0, 0, 1, 4, 16];
    assert_eq!(pauses_for([1300; 6]), paced);
    assert_eq!(pauses_for([4000, 1500, 3000, 2000, 4500, 1200]), paced);
    assert_eq!(pauses_for([30_000, 30_400, 29_900, 30_200, 30_000, 30_100]), paced);
    assert_eq!(pauses_for([40_000, 20_000, 9000, 7000, 3000, 12_000]), [0; 6]);
}

#[test]
fn a_crashed_toolkit_is_started_again_by_the_next_call() {
    let mut model = Model::serving(PLAIN);
    model.crash(1);
    assert_eq!(model.machine.state(), State::Failed);
    let call = model.call(Main);
    model.come_up();
    assert_eq!(model.answer_of(call), "v1");
    assert!(model.machine.error().is_none());
}

#[test]
fn a_toolkit_that_needs_a_login_is_tried_again_when_one_is_stored() {
    let mut model = Model::new();
    model.release(PLAIN);
    model.fail(1, FailureKind::Login);
    let sync = model.apply(ReloadTrigger::FileEvent, |_| {});
    assert_eq!((model.answer_of(sync), model.machine.timer()), ("Login", None));
    model.apply(ReloadTrigger::FileEvent, |update| update.login = Some(SystemTime::UNIX_EPOCH));
    assert_eq!(model.machine.state(), State::Starting);
}

#[test]
fn an_unreadable_spec_is_an_error_that_stops_nothing() {
    let mut model = Model::serving(PLAIN);
    let unreadable = Err(failure(FailureKind::Settings));
    let sync = model.apply(ReloadTrigger::Sync, |update| update.policy = unreadable);
    assert_eq!((model.serves(), model.answer_of(sync)), (Some(1), "Settings"));
    model.apply(ReloadTrigger::FileEvent, |_| {});
    assert!(model.machine.error().is_none());
    assert_eq!(model.processes.len(), 1);
}

#[test]
fn a_healed_toolkit_answers_those_who_waited_and_never_shows_as_failed() {
    let mut model = Model::new();
    let sync = model.release(EXCLUSIVE);
    let call = model.call(Main);
    model.finish_install(1);
    model.find_healing(1, FailureKind::Start);
    assert_eq!((model.machine.state(), model.machine.timer()), (State::Starting, None));

    model.finish_install(2);
    assert_eq!(model.processes[&2].stage, Stage::Installed);
    model.exit(1);
    model.succeed(2, Vec::new());
    assert_eq!([call, sync].map(|waiter| model.answer_of(waiter)), ["v1", "Added"]);
    assert!(model.machine.error().is_none());
}

#[test]
fn healing_that_does_not_help_counts_as_one_failure_and_reports_the_first() {
    let mut model = Model::new();
    let sync = model.release(PLAIN);
    model.find_healing(1, FailureKind::Start);
    model.find_healing(2, FailureKind::Permanent);
    model.outdate(3);
    model.fail(4, FailureKind::Permanent);
    assert_eq!(model.answer_of(sync), "Start");
    assert_eq!(model.fire_timer(), Some(Duration::from_millis(250)));
}

#[test]
fn a_new_version_supersedes_healing_and_has_a_failure_of_its_own() {
    let mut model = Model::new();
    model.release(PLAIN);
    model.find_healing(1, FailureKind::Start);
    let sync = model.release(PLAIN);
    assert!(model.processes[&2].was_killed);
    model.find_healing(2, FailureKind::Start);
    assert_eq!(model.newest(), 3);
    model.fail(3, FailureKind::Permanent);
    assert_eq!(model.answer_of(sync), "Permanent");
}

#[test]
fn a_process_whose_folder_was_swapped_serves_on_only_if_its_source_is_gone() {
    let mut model = Model::serving(PLAIN);
    model.apply(ReloadTrigger::FileEvent, |it| it.folder_swap = Some(FolderSwap::SameSource));
    assert_eq!((model.serves(), model.machine.state()), (None, State::Starting));
    model.come_up();

    let swap_for_other_source = |model: &mut Model| {
        model.apply(ReloadTrigger::FileEvent, |it| it.folder_swap = Some(FolderSwap::OtherSource));
    };
    swap_for_other_source(&mut model);
    model.fail(3, FailureKind::Start);
    swap_for_other_source(&mut model);
    assert_eq!((model.serves(), model.newest()), (Some(1), 3));
}
