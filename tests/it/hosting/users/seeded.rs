//! Three users go through a seeded mix of all that a host keeps state for, and one is revoked half
//! way. `KITBAG_USERS_SEED=N` picks another mix.

use super::*;
use crate::support::process::{is_alive, wait_for_end};

const TOOLKITS: [&str; 2] = ["own", "shared"];

/// One holder of a token, with a client of each era. All that it sends bears its marker.
struct User {
    name: &'static str,
    marker: &'static str,
    token: String,
    clients: [Client<Posts>; 2],
    /// The requests with which it would get at what it has left on the host.
    handles: Vec<(&'static str, Value)>,
    /// What the host's pages have shown it.
    pages: String,
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Call,
    Question,
    Task,
    Subscription,
    LargeResult,
    Look,
    TryOthersHandles,
}

impl Step {
    const ALL: [Self; 7] = [
        Self::Call,
        Self::Question,
        Self::Task,
        Self::Subscription,
        Self::LargeResult,
        Self::Look,
        Self::TryOthersHandles,
    ];
}

/// The value is not made from the marker, since the host masks a token's value in what it shows.
fn value_of_token(number: usize) -> String {
    format!("token-number-{number}")
}

impl User {
    fn connect(host: &Server, name: &'static str, marker: &'static str, token: String) -> Self {
        let clients = Era::BOTH.map(|era| connect(host, &token, era.answering().named(marker)));
        clients[0].listen(&[]);
        Self { name, marker, token, clients, handles: Vec::new(), pages: String::new() }
    }

    /// Takes one step, and checks that the user gets its own marker back. `number` is unique.
    fn take(&mut self, step: Step, era: usize, toolkit: &str, number: usize, host: &Server) {
        let client = &self.clients[era];
        let note = format!("{}-{number}-", self.marker);
        let tool = |name: &str| format!("{toolkit}__{name}");
        match step {
            Step::Call => {
                assert_eq!(client.call_text(&tool("echo"), json!({"text": note})), note);
                client.call_text(&tool("log"), json!({"data": note}));
                client.call_text(&tool("spill"), json!({"content": note, "stream": "stderr"}));
            }
            Step::Question => {
                let ask = json!({"name": tool("ask"), "arguments": {"message": note}});
                assert_contains(client.result("tools/call", ask.clone()), self.marker);
                assert_contains(everything_sent_to(client), &note);
                // One more is left open. A legacy process could then not tell whose the next one is.
                if client.hello.era == Era::Modern && toolkit == "shared" {
                    let open = client.response(&client.begin("tools/call", ask.clone()));
                    self.handles.push(("tools/call", client.with_answers(ask, &open["result"])));
                }
            }
            Step::Task => {
                let task = start_task(client, toolkit, json!({"note": note}));
                if client.hello.era == Era::Modern {
                    listen_to_task(client, &task);
                }
                client.call_text(&tool("report"), json!({}));
                assert_eq!(client.result("tasks/get", task.clone())["statusMessage"], note);
                self.handles.push(("tasks/get", task));
            }
            Step::Subscription => {
                let uri = format!("{toolkit}://{note}");
                client.listen(&[&uri]);
                wait_until("an update", || {
                    client.call_text(&tool("touch"), json!({"uri": uri}));
                    json!(client.notifications("notifications/resources/updated"))
                        .to_string()
                        .contains(&uri)
                });
            }
            Step::LargeResult => {
                let kept = keep_result(client, toolkit, &note);
                assert_contains(client.call_text("kitbag__read", kept.clone()), &note);
                self.handles
                    .push(("tools/call", json!({"name": "kitbag__read", "arguments": kept})));
            }
            Step::Look => {
                client.call_text("kitbag__status", json!({"name": toolkit}));
                client.request("tasks/list", json!({}));
                let log = format!("/dashboard/api/log?toolkit={toolkit}");
                for path in [&log, "/dashboard/api/state", "/metrics"] {
                    self.pages += &page(host, path, &self.token);
                }
            }
            Step::TryOthersHandles => unreachable!("it takes two users"),
        }
    }

    fn try_handles_of(&self, other: &Self) {
        let own_token = format!("Bearer {}", self.token);
        let session = &other.clients[0];
        let list = session.compose("tasks/list", json!({}));
        assert_eq!(session.post(&list, &[("authorization", &own_token)]).status(), 404);
        for (method, params) in &other.handles {
            let mut params = params.clone();
            // Only the handle is the other's, so that this user sends no marker but its own.
            if params.get("requestState").is_some() {
                params["arguments"] = json!({});
                params["inputResponses"] = json!({"q": {"action": "decline"}});
            }
            for client in &self.clients {
                let response = client.request(method, params.clone());
                // An id such as "1" may well name a task of this user's own.
                let is_own = *method == "tasks/get" && response.to_string().contains(self.marker);
                let is_refused =
                    response.get("error").is_some() || response["result"]["isError"] == true;
                assert!(is_own || is_refused, "{} used {params}: {response}", self.marker);
            }
        }
    }

    fn own_processes(&self) -> [u32; 2] {
        // The answer may be cut into pages, so it is not parsed as a whole.
        self.clients.each_ref().map(|client| {
            let answer = client.call_text("own__whoami", json!({}));
            answer.split_once(r#""pid": "#).unwrap().1.split_once(',').unwrap().0.parse().unwrap()
        })
    }
}

/// A small generator, so that a seed gives the same steps everywhere.
struct Dice(u64);

impl Dice {
    fn roll(&mut self, sides: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.0 >> 33) as usize % sides
    }
}

/// Has each user take each kind of step in each era, in a seeded order and on a seeded toolkit.
fn mix(users: &mut [User], dice: &mut Dice, host: &Server, first_number: usize) {
    let mut plan = Vec::new();
    for user in 0..users.len() {
        for step in Step::ALL {
            plan.extend([(user, step, 0), (user, step, 1)]);
        }
    }
    while !plan.is_empty() {
        let (user, step, era) = plan.swap_remove(dice.roll(plan.len()));
        let toolkit = TOOLKITS[dice.roll(2)];
        println!("{}: {step:?} on {toolkit}, as {:?}", users[user].marker, Era::BOTH[era]);
        if let Step::TryOthersHandles = step {
            let other = (user + 1 + era) % users.len();
            users[user].try_handles_of(&users[other]);
        } else {
            users[user].take(step, era, toolkit, first_number + plan.len(), host);
        }
    }
}

/// Gives the victim's name to a new token while the victim has something of every kind on the host.
fn revoke(world: &World, host: &Server, users: &mut [User], victim: usize) {
    for (number, step) in [Step::Task, Step::Subscription, Step::Question].into_iter().enumerate() {
        users[victim].take(step, 1, "shared", 1000 + number, host);
    }
    let processes: Vec<_> = users.iter().map(User::own_processes).collect();
    let User { marker, clients, .. } = &users[victim];
    let waiting = clients.each_ref().map(|it| it.begin_call("shared__wait", world.gate("never")));
    // This question of a legacy process stays open, with its call parked.
    let parked = clients[1].response(&clients[1].begin_call("own__ask", json!({})));
    assert_eq!(parked["result"]["resultType"], "input_required");
    let in_flight = |toolkit: &str| {
        sample(host, OPERATOR, &format!(r#"kitbag_calls_in_flight{{toolkit="{toolkit}"}}"#))
    };
    wait_until("the calls to wait", || TOOLKITS.map(in_flight) == [1, 2]);
    let principals = sample(host, OPERATOR, "kitbag_principals");

    let mut tokens: Vec<_> = users.iter().map(|user| token(user.name, &user.token)).collect();
    tokens[victim]["token"] = json!(value_of_token(3));
    admit(world, tokens, json!({}));

    for (client, call) in clients.iter().zip(&waiting) {
        assert!(client.response(call).get("unanswered").is_some());
    }
    for pid in processes[victim] {
        wait_for_end(pid);
    }
    // The heir has been made by now, so the count is back only once the victim is out of memory.
    wait_until("its state to go", || sample(host, OPERATOR, "kitbag_principals") == principals);
    assert_eq!(TOOLKITS.map(in_flight), [0, 0]);
    assert_eq!(sample(host, OPERATOR, "kitbag_sessions"), 2);
    let mut tasks = world.received("shared", "tools/call");
    tasks.retain(|call| call["params"]["name"] == "start" && call.to_string().contains(marker));
    world.wait_for_received("shared", "tasks/cancel", tasks.len());
    let uri = format!("shared://{marker}-1001-");
    let bystander = connect(host, OPERATOR, Era::Modern);
    wait_until("its subscription to end", || {
        bystander.call_text("shared__touch", json!({"uri": uri})) == "false"
    });
    for (user, pids) in processes.iter().enumerate() {
        assert_eq!(pids.map(is_alive), [user != victim; 2]);
    }
}

#[test]
fn no_marker_reaches_another_user_and_a_revoked_one_leaves_nothing() {
    let seed = std::env::var("KITBAG_USERS_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut dice = Dice(seed);
    let world = World::new();
    add_toolkit(&world, "own", Era::Legacy, json!({"perClient": true, "maxResultBytes": 3000}));
    add_toolkit(&world, "shared", Era::Modern, json!({"maxResultBytes": 3000}));
    let cast = [("ann", "marker-of-ann"), ("bob", "marker-of-bob"), ("cy", "marker-of-cy")];
    let tokens = (0..3).map(|number| token(cast[number].0, &value_of_token(number)));
    admit(&world, tokens.collect(), json!({}));
    let host = world.serve_http(&[]);
    wait_until_ready(&host);
    let mut users = Vec::new();
    for (number, (name, marker)) in cast.into_iter().enumerate() {
        users.push(User::connect(&host, name, marker, value_of_token(number)));
    }

    mix(&mut users, &mut dice, &host, 0);
    let victim = dice.roll(users.len());
    revoke(&world, &host, &mut users, victim);
    let heir = User::connect(&host, users[victim].name, "marker-of-heir", value_of_token(3));
    let revoked = std::mem::replace(&mut users[victim], heir);
    mix(&mut users, &mut dice, &host, 100);
    for user in &users {
        user.try_handles_of(&revoked);
    }

    users.push(revoked);
    for user in &users {
        let seen = user.pages.clone() + &user.clients.each_ref().map(everything_sent_to).concat();
        for other in &users {
            let is_own = other.marker == user.marker;
            assert_eq!(seen.contains(other.marker), is_own, "{} and {}", user.marker, other.marker);
        }
    }
}
