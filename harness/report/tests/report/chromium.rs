//! Headless Chromium, driven by the DevTools protocol over a pipe, so that no port is opened.

use serde_json::{Value, json};
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::thread;
use std::time::{Duration, Instant};
use tempfile::TempDir;

const PATIENCE: Duration = Duration::from_secs(30);
/// Chromium reads commands from descriptor 3 and answers on 4.
const LAUNCH: &str = r#"exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null"#;
const FLAGS: [&str; 9] = [
    "--headless",
    "--remote-debugging-pipe",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
];

pub const CONTROL: u8 = 2;
pub const SHIFT: u8 = 8;

pub struct Chromium {
    process: Child,
    messages: Receiver<Value>,
    profile: TempDir,
    session: Option<Value>,
    last_id: u64,
    /// Uncaught exceptions, policy violations, and requests for anything but a file.
    complaints: Vec<String>,
}

impl Chromium {
    pub fn start() -> Self {
        let profile = TempDir::new().unwrap();
        let is_root = profile.path().metadata().unwrap().uid() == 0;
        let mut process = Command::new("sh")
            .args(["-c", LAUNCH, "sh"])
            .args(FLAGS)
            .args(is_root.then_some("--no-sandbox"))
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .arg("about:blank")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::create(profile.path().join("stderr")).unwrap())
            .spawn()
            .unwrap();
        let (sender, messages) = channel();
        let replies = BufReader::new(process.stdout.take().unwrap()).split(0).map_while(Result::ok);
        thread::spawn(move || {
            replies
                .map(|bytes| serde_json::from_slice(&bytes).unwrap())
                .try_for_each(|message| sender.send(message).ok())
        });

        let mut browser = Self { process, messages, profile, session: None, last_id: 0, complaints: Vec::new() };
        let target = browser.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        browser.session = Some(
            browser.call("Target.attachToTarget", json!({"targetId": target, "flatten": true}))["sessionId"].take(),
        );
        for domain in ["Runtime", "Log", "Network"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.call("Emulation.setFocusEmulationEnabled", json!({"enabled": true}));
        browser.resize(1280, 1400);
        browser
    }

    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.try_call(method, params).unwrap_or_else(|error| panic!("Chromium refused {method}: {error}"))
    }

    fn try_call(&mut self, method: &str, params: Value) -> Result<Value, Value> {
        self.last_id += 1;
        let mut command = json!({"id": self.last_id, "method": method, "params": params});
        if let Some(session) = &self.session {
            command["sessionId"] = session.clone();
        }
        let sent = self.process.stdin.as_mut().unwrap().write_all(format!("{command}\0").as_bytes());
        loop {
            let (Ok(mut message), Ok(())) = (self.messages.recv_timeout(PATIENCE), &sent) else {
                let stderr = fs::read_to_string(self.profile.path().join("stderr")).unwrap();
                panic!("Chromium did not answer {method}. This needs a working `chromium` on PATH. It said:\n{stderr}");
            };
            if message["id"] == self.last_id {
                return if message["error"].is_null() {
                    Ok(message["result"].take())
                } else {
                    Err(message["error"].take())
                };
            }
            let params = &message["params"];
            let is_complaint = match message["method"].as_str() {
                Some("Runtime.exceptionThrown") => true,
                Some("Log.entryAdded") => params["entry"]["level"] == "error",
                Some("Network.requestWillBeSent") => !params["request"]["url"].as_str().unwrap().starts_with("file:"),
                _ => false,
            };
            if is_complaint {
                self.complaints.push(params.to_string());
            }
        }
    }

    /// Returns once the page has been drawn.
    pub fn open(&mut self, page: &Path) {
        let encode = |byte: u8| if byte == b'/' { "/".to_owned() } else { format!("%{byte:02X}") };
        let url = format!("file://{}", page.to_str().unwrap().bytes().map(encode).collect::<String>());
        let navigation = self.call("Page.navigate", json!({"url": url}));
        assert!(navigation["errorText"].is_null(), "cannot open {}: {navigation}", page.display());
        self.wait_for("location.protocol === 'file:' && document.readyState === 'complete'");
        self.next_frame();
    }

    pub fn next_frame(&mut self) {
        self.eval("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))");
    }

    pub fn wait_for(&mut self, condition: &str) {
        let deadline = Instant::now() + PATIENCE;
        loop {
            // Chromium refuses an evaluation during a navigation.
            let seen = self.try_call("Runtime.evaluate", json!({"expression": condition}));
            if seen.as_ref().is_ok_and(|seen| seen["result"]["value"] == true) {
                return;
            }
            assert!(Instant::now() < deadline, "waited for `{condition}`; last saw {seen:?}");
            thread::sleep(Duration::from_millis(10));
        }
    }

    /// Evaluates JavaScript in the page. Panics if the page has had any error so far.
    pub fn eval(&mut self, expression: &str) -> Value {
        let mut reply = self
            .call("Runtime.evaluate", json!({"expression": expression, "returnByValue": true, "awaitPromise": true}));
        assert!(reply["exceptionDetails"].is_null(), "`{expression}` threw {}", reply["exceptionDetails"]);
        assert!(self.complaints.is_empty(), "the page misbehaved: {:#?}", self.complaints);
        reply["result"]["value"].take()
    }

    /// Returns the text of the first matching element, or an empty string if the element is hidden.
    pub fn text(&mut self, selector: &str) -> String {
        let text = self.eval(&format!(
            "((e) => e.checkVisibility() ? e.innerText : '')(document.querySelector({}))",
            json!(selector)
        ));
        text.as_str().unwrap().to_owned()
    }

    /// Scrolls the first matching element into view, and returns the point at `fraction` of its width.
    pub fn point(&mut self, selector: &str, fraction: f64) -> (f64, f64) {
        let element = format!("document.querySelector({})", json!(selector));
        self.eval(&format!("{element}.scrollIntoView({{block: 'nearest'}})"));
        self.next_frame();
        let point = self.eval(&format!(
            "((box) => [box.x + box.width * {fraction}, box.y + box.height / 2])({element}.getClientRects()[0])"
        ));
        serde_json::from_value(point).unwrap()
    }

    fn mouse(&mut self, kind: &str, (x, y): (f64, f64), button: &str) {
        self.call("Input.dispatchMouseEvent", json!({"type": kind, "x": x, "y": y, "button": button, "clickCount": 1}));
    }

    pub fn hover(&mut self, selector: &str, fraction: f64) {
        let point = self.point(selector, fraction);
        self.mouse("mouseMoved", point, "none");
    }

    pub fn click(&mut self, selector: &str) {
        self.drag(selector, 0.5, 0.5);
    }

    pub fn drag(&mut self, selector: &str, from: f64, to: f64) {
        let from = self.point(selector, from);
        let to = self.point(selector, to);
        self.mouse("mousePressed", from, "left");
        self.mouse("mouseMoved", to, "left");
        self.mouse("mouseReleased", to, "left");
    }

    /// Drags a finger between two fractions of the element's width.
    pub fn swipe(&mut self, selector: &str, from: f64, to: f64) {
        self.call("Emulation.setTouchEmulationEnabled", json!({"enabled": true}));
        let (start, y) = self.point(selector, from);
        let (end, _) = self.point(selector, to);
        for (kind, x) in [("touchStart", start), ("touchMove", start.midpoint(end)), ("touchMove", end)] {
            self.call("Input.dispatchTouchEvent", json!({"type": kind, "touchPoints": [{"x": x, "y": y}]}));
            self.next_frame();
        }
        self.call("Input.dispatchTouchEvent", json!({"type": "touchEnd", "touchPoints": []}));
        self.next_frame();
    }

    pub fn type_into(&mut self, selector: &str, text: &str) {
        self.click(selector);
        self.eval("document.activeElement.select()");
        self.call("Input.insertText", json!({"text": text}));
    }

    pub fn wheel(&mut self, selector: &str, delta: f64, modifiers: u8) {
        let (x, y) = self.point(selector, 0.5);
        self.call(
            "Input.dispatchMouseEvent",
            json!({"type": "mouseWheel", "x": x, "y": y, "deltaX": 0, "deltaY": delta, "modifiers": modifiers}),
        );
        self.next_frame();
    }

    pub fn press(&mut self, key: &str, modifiers: u8) {
        // The browser's default actions for Tab and Enter need the key's code and text.
        let (code, text) = match key {
            "Tab" => (9, ""),
            "Enter" => (13, "\r"),
            _ => (0, ""),
        };
        for kind in ["keyDown", "keyUp"] {
            self.call(
                "Input.dispatchKeyEvent",
                json!({"type": kind, "key": key, "windowsVirtualKeyCode": code, "text": text, "modifiers": modifiers}),
            );
        }
    }

    pub fn resize(&mut self, width: u32, height: u32) {
        self.call(
            "Emulation.setDeviceMetricsOverride",
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false}),
        );
    }

    pub fn prefer(&mut self, scheme: &str) {
        self.call(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        );
    }
}

impl Drop for Chromium {
    /// Closing the pipe makes Chromium and its child processes exit.
    fn drop(&mut self) {
        drop(self.process.stdin.take());
        let deadline = Instant::now() + Duration::from_secs(5);
        while matches!(self.process.try_wait(), Ok(None)) && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(10));
        }
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
