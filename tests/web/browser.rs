//! Real Chromium and Firefox, through their WebDrivers.

use serde_json::{Value, json};

use super::http::{Answer, request};
use crate::support::*;

pub const ESCAPE: &str = "\u{e00c}";
pub const LEFT: &str = "\u{e012}";
pub const RIGHT: &str = "\u{e014}";
pub const DOWN: &str = "\u{e015}";

pub struct Browser {
    port: u16,
    session: String,
    _driver: Background,
}

impl Browser {
    /// `None` where Chromium or its driver is absent.
    pub fn start(world: &World) -> Option<Self> {
        needs(world, &["chromium", "chromedriver"])?;
        let driver = world.sh("exec chromedriver --port=0").env("TMPDIR", world.path("")).spawn();
        let said = || driver.output().split_once("successfully on port ")?.1.split_once('.')?.0.parse::<u16>().ok();
        let port = eventually(said, Option::is_some).unwrap();
        let mut args = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--disable-dev-shm-usage",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--disable-features=MediaRouter",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            // It then ends with its driver, and opens no port.
            "--remote-debugging-pipe",
            "--window-size=1400,1000",
        ];
        args.extend((mesh_os::user_id() == 0).then_some("--no-sandbox"));
        let binary = world.sh("command -v chromium").ok().out;
        let wanted = json!({
            "goog:chromeOptions": { "binary": binary.trim(), "args": args },
            "goog:loggingPrefs": { "browser": "SEVERE" },
        });
        Some(Self::begin_session(driver, port, wanted))
    }

    /// `None` where Firefox or its driver is absent. It cannot `emulate`, and keeps no `errors`.
    pub fn firefox(world: &World) -> Option<Self> {
        needs(world, &["firefox", "geckodriver"])?;
        let driver = world.sh("exec geckodriver --port 0 --websocket-port 0").env("TMPDIR", world.path("")).spawn();
        let said = || driver.output().split_once("Listening on 127.0.0.1:")?.1.split_once('\n')?.0.parse::<u16>().ok();
        let port = eventually(said, Option::is_some).unwrap();
        // Whatever it would fetch for itself gets no further than loopback.
        let prefs = json!({
            "network.dns.forceResolve": "127.0.0.1",
            "network.trr.mode": 5,
            "network.connectivity-service.enabled": false,
            "network.captive-portal-service.enabled": false,
        });
        Some(Self::begin_session(
            driver,
            port,
            json!({ "moz:firefoxOptions": { "args": ["-headless"], "prefs": prefs } }),
        ))
    }

    fn begin_session(driver: Background, port: u16, wanted: Value) -> Self {
        let mut browser = Self { port, session: String::new(), _driver: driver };
        let session = browser.post("", json!({ "capabilities": { "alwaysMatch": wanted } }));
        browser.session = format!("/{}", text(&session["sessionId"]));
        browser
    }

    fn send(&self, method: &str, command: &str, body: &str) -> std::io::Result<Answer> {
        let host = format!("Host: 127.0.0.1:{}", self.port);
        request(self.port, &format!("{method} /session{}{command}", self.session), &[&host], body)
    }

    #[track_caller]
    fn post(&self, command: &str, body: Value) -> Value {
        let answer = self.send("POST", command, &body.to_string()).unwrap();
        assert_eq!(answer.status, 200, "{command} {body}: {}", answer.body);
        serde_json::from_str::<Value>(&answer.body).unwrap()["value"].take()
    }

    pub fn open(&self, url: &str) {
        self.post("/url", json!({ "url": url }));
    }

    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        self.post("/execute/sync", json!({ "script": format!("return {expression}"), "args": [] }))
    }

    /// What a reader sees in each element that `selector` finds, on one line each.
    #[track_caller]
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let all =
            self.evaluate(&format!("[...document.querySelectorAll({})].map(one => one.innerText)", json!(selector)));
        list(&all).iter().map(|one| text(one).split_whitespace().collect::<Vec<_>>().join(" ")).collect()
    }

    /// Waits for one element to hold all of `words`.
    #[track_caller]
    pub fn shows(&self, selector: &str, words: &[&str]) {
        eventually(|| self.texts(selector), |all| all.iter().any(|one| words.iter().all(|word| one.contains(word))));
    }

    /// Waits for the elements to be exactly these.
    #[track_caller]
    pub fn lists(&self, selector: &str, expected: &[&str]) {
        eventually(|| self.texts(selector), |all| all == expected);
    }

    /// Waits for an element whose whole text is `label`, and clicks it.
    #[track_caller]
    pub fn click(&self, selector: &str, label: &str) {
        let all = format!("[...document.querySelectorAll({})]", json!(selector));
        let click = format!(
            "{all}.filter(one => one.textContent === {}).slice(0, 1).map(one => one.click()).length",
            json!(label)
        );
        until(|| self.evaluate(&click) == 1);
    }

    pub fn press(&self, keys: &str) {
        let stroke = |key: char| ["keyDown", "keyUp"].map(|kind| json!({ "type": kind, "value": key }));
        let strokes: Vec<_> = keys.chars().flat_map(stroke).collect();
        self.post("/actions", json!({ "actions": [{ "type": "key", "id": "keys", "actions": strokes }] }));
    }

    /// Has the page see a screen of this width, on a system that prefers `scheme`.
    pub fn emulate(&self, width: u32, scheme: &str) {
        let screen = json!({ "width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false });
        let media = json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] });
        for (command, params) in [("setDeviceMetricsOverride", screen), ("setEmulatedMedia", media)] {
            self.post("/goog/cdp/execute", json!({ "cmd": format!("Emulation.{command}"), "params": params }));
        }
    }

    /// What the console has complained of: exceptions, failed requests and breaches of the security policy.
    pub fn errors(&self) -> Vec<String> {
        each(&self.post("/se/log", json!({ "type": "browser" })), "message")
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        drop(self.send("DELETE", "", ""));
    }
}
