//! A dashboard that is opened outside any project, and shows them all.

use super::{look_at, open_page, press, start_dashboard};
use crate::support::*;

#[test]
#[ignore = "needs Chromium and ChromeDriver"]
fn toolkits_of_one_name_in_two_projects_are_told_apart() {
    let world = World::without_harness();
    world.scripted_at(&world.core.join("toolkits/common"), json!({"tools": ["echo"]}), json!({}));
    let folder = |owner: &str| world.root.join(owner).join("app");
    let release = |owner: &str, description: &str| {
        let find = json!({"name": "find", "description": description, "inputSchema": {}});
        let script = json!({"tools": ["echo", "spill", find]});
        let keys = json!({"onChange": "hold", "tools": {"echo": {"policy": "ask"}}});
        let settings = json!({"toolkits": {"files": world.scripted_entry(owner, script, keys)}});
        world.write(folder(owner).join(".ciri/settings.json"), settings.to_string());
    };
    let command = |owner: &str, args: &[&str]| {
        let mut command = world.bare(&["--project", folder(owner).to_str().unwrap()]);
        command.args(args);
        command
    };
    let [blog, shop] = ["blog", "shop"].map(|owner| {
        release(owner, "Finds a file.");
        let agent = Client::spawn(&mut command(owner, &["serve"]), Era::Legacy);
        let line = json!({"content": format!("log of {owner}\n"), "stream": "stderr"});
        agent.call_text("files__spill", line);
        agent.call_text("common__echo", json!({}));
        agent
    });
    shop.call_text("files__find", json!({}));

    let (own, token) = start_dashboard(world.bare(&[]));
    let browser = open_page(&world, &own, &token);
    assert_eq!(browser.text("tr.toolkit .tag"), "core\nblog/app\nshop/app");
    assert_eq!(browser.text("tr.toolkit td:nth-child(4)"), "2\n1\n2");
    look_at(&browser, "tools");
    browser.wait_for_text("#tools", "files__find");
    assert_eq!(browser.text("#tools summary").matches("files__find").count(), 2);
    assert_eq!(browser.text("#tools summary").matches("common__echo").count(), 1);

    look_at(&browser, "toolkits");
    browser.click("tr.toolkit:nth-child(3)");
    browser.wait_for_text("#log", "log of shop");
    assert_lacks(browser.text("#log"), "log of blog");
    look_at(&browser, "calls");
    assert_eq!(browser.text("#calls .name"), "files__findshop/app\nfiles__spillshop/app");
    look_at(&browser, "tools");
    wait_until("its tools", || browser.text("#tools .project") == ["shop/app"; 3].join("\n"));
    browser.click("#tools-view .scope button");

    let call = blog.begin_call("files__echo", json!({}));
    browser.wait_for_text("#waiting .place", folder("blog").to_str().unwrap());
    blog.cancel(&call);
    wait_until("the call to leave", || browser.text("#waiting").is_empty());

    // The same change in both projects is accepted for one at a time.
    for owner in ["blog", "shop"] {
        release(owner, "Finds any file.");
        command(owner, &["sync", "files"]).run().ok();
    }
    let places = ["blog", "shop"].map(|owner| folder(owner).display().to_string());
    wait_until("both changes", || browser.text("#changes .place") == places.join("\n"));
    press(&browser, ".accept");
    blog.wait_for_tool("files__find");
    wait_until("one change to be left", || browser.text("#changes .place") == places[1]);
    assert!(!shop.has_tool("files__find"));

    // Calls keep their projects, even on a dashboard that has never seen their hosts.
    blog.close();
    shop.close();
    let (later, token) = start_dashboard(world.bare(&[]));
    browser.open(&later.url(&format!("/#token={token}")));
    browser.wait_for_text("#about", "0 hosts");
    look_at(&browser, "calls");
    assert_contains(browser.text("#calls .name"), "files__spillblog/app");
    assert_contains(browser.text("#calls .name"), "files__spillshop/app");
}
