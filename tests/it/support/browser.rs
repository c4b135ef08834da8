//! Headless Chromium, through ChromeDriver.

use super::{Server, Value, World, free_port, http, json, wait_for, wait_until};

pub struct Browser {
    session: String,
    _driver: Server,
}

impl World {
    pub fn browser(&self) -> Browser {
        let port = free_port();
        let driver =
            Server::spawn(self.program("chromedriver").arg(format!("--port={port}")), port);
        let mut args = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--disable-component-update",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            "--no-proxy-server",
            "--window-size=1280,1000",
        ];
        // Chromium does not start as root without it.
        args.extend(nix::unistd::geteuid().is_root().then_some("--no-sandbox"));
        let wanted = json!({"goog:chromeOptions": {"args": args}, "goog:loggingPrefs": {"browser": "WARNING"}});
        let made = post(&driver.url("/session"), json!({"capabilities": {"alwaysMatch": wanted}}));
        let session = driver.url(&format!("/session/{}", made["sessionId"].as_str().unwrap()));
        Browser { session, _driver: driver }
    }
}

#[track_caller]
fn post(url: &str, body: Value) -> Value {
    let mut answer: Value = http().post(url).json(&body).send().unwrap().json().unwrap();
    assert!(answer["value"].get("error").is_none(), "{body}: {}", answer["value"]["message"]);
    answer["value"].take()
}

impl Browser {
    #[track_caller]
    pub fn command(&self, path: &str, body: Value) -> Value {
        post(&format!("{}/{path}", self.session), body)
    }

    pub fn open(&self, url: &str) {
        self.command("url", json!({"url": url}));
    }

    /// The value of a JavaScript expression, once it has settled.
    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        self.command("execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    /// The text of the visible elements that match, a line each.
    pub fn text(&self, selector: &str) -> String {
        let all = format!("[...document.querySelectorAll({})]", json!(selector));
        let visible =
            "filter((it) => it.checkVisibility()).map((it) => it.innerText ?? it.textContent)";
        self.evaluate(&format!("{all}.{visible}.join('\\n')")).as_str().unwrap().into()
    }

    #[track_caller]
    pub fn wait_for_text(&self, selector: &str, part: &str) {
        wait_until(&format!("{part:?} in {selector}"), || self.text(selector).contains(part));
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.command(&format!("element/{}/click", self.find(selector)), json!({}));
    }

    #[track_caller]
    pub fn type_into(&self, selector: &str, keys: &str) {
        self.command(&format!("element/{}/value", self.find(selector)), json!({"text": keys}));
    }

    #[track_caller]
    fn find(&self, selector: &str) -> String {
        wait_for(selector, || {
            let found =
                self.command("elements", json!({"using": "css selector", "value": selector}));
            Some(found[0].as_object()?.values().next()?.as_str()?.to_owned())
        })
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        _ = http().delete(&self.session).send();
    }
}
