//! Headless Chromium, driven with real mouse and key events over its debugging pipe.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

pub struct Browser {
    child: Child,
    requests: ChildStdin,
    replies: BufReader<ChildStdout>,
    session: Option<Value>,
    last_id: u64,
    _profile: TempDir,
}

impl Browser {
    /// `None` if Chromium is not on the PATH.
    pub fn start() -> Option<Self> {
        let is_installed = |name: &&str| Command::new(name).arg("--version").output().is_ok();
        let program =
            ["chromium", "chromium-browser", "google-chrome"].into_iter().find(is_installed)?;
        let profile = tempfile::tempdir().unwrap();
        // Chromium reads requests from descriptor 3, and writes replies to 4.
        let mut child = Command::new("sh")
            .args(["-c", r#"exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#, "sh", program])
            .args(["--headless", "--remote-debugging-pipe", "--disable-gpu", "--disable-quic"])
            .args(["--no-first-run", "--disable-background-networking", "--disable-sync"])
            .arg("--disable-component-update")
            .args(rustix::process::geteuid().is_root().then_some("--no-sandbox"))
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let requests = child.stdin.take().unwrap();
        let replies = BufReader::new(child.stdout.take().unwrap());
        let mut browser =
            Self { child, requests, replies, session: None, last_id: 0, _profile: profile };
        let target = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        let attach = json!({ "targetId": target["targetId"], "flatten": true });
        browser.session = Some(browser.call("Target.attachToTarget", attach)["sessionId"].take());
        browser.call("Page.enable", json!({}));
        browser.call("Runtime.enable", json!({}));
        Some(browser)
    }

    /// Loads a file in a window of that width.
    pub fn open(&mut self, file: &Path, width: u32, with_scripts: bool) {
        let window =
            json!({ "width": width, "height": 600, "deviceScaleFactor": 1, "mobile": false });
        self.call("Emulation.setDeviceMetricsOverride", window);
        self.call("Emulation.setScriptExecutionDisabled", json!({ "value": !with_scripts }));
        self.send("Page.navigate", json!({ "url": format!("file://{}", file.display()) }));
        while self.receive()["method"] != "Page.loadEventFired" {}
    }

    /// The value of a JavaScript expression.
    pub fn evaluate(&mut self, expression: &str) -> Value {
        let mut reply = self
            .call("Runtime.evaluate", json!({ "expression": expression, "returnByValue": true }));
        assert!(reply["exceptionDetails"].is_null(), "{expression}: {reply}");
        reply["result"]["value"].take()
    }

    /// Moves the mouse to the middle of the element that an expression gives.
    pub fn hover(&mut self, element: &str) {
        self.mouse(element, &["mouseMoved"]);
    }

    pub fn click(&mut self, element: &str) {
        self.mouse(element, &["mouseMoved", "mousePressed", "mouseReleased"]);
    }

    /// Presses a key, named as in `KeyboardEvent.key`.
    pub fn press(&mut self, key: &str) {
        let text = if key.len() == 1 { key } else { "" };
        self.call("Input.dispatchKeyEvent", json!({ "type": "keyDown", "key": key, "text": text }));
        self.call("Input.dispatchKeyEvent", json!({ "type": "keyUp", "key": key }));
    }

    fn mouse(&mut self, element: &str, kinds: &[&str]) {
        let middle = self.evaluate(&format!(
            "(box => [box.x + box.width / 2, box.y + box.height / 2])({element}.getBoundingClientRect())"
        ));
        for kind in kinds {
            let button = if *kind == "mouseMoved" { "none" } else { "left" };
            let event = json!({ "type": kind, "x": middle[0], "y": middle[1], "button": button, "clickCount": 1 });
            self.call("Input.dispatchMouseEvent", event);
        }
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        self.send(method, params);
        loop {
            let mut reply = self.receive();
            if reply["id"] == self.last_id {
                return reply["result"].take();
            }
        }
    }

    fn send(&mut self, method: &str, params: Value) {
        self.last_id += 1;
        let mut request = json!({ "id": self.last_id, "method": method, "params": params });
        if let Some(session) = &self.session {
            request["sessionId"] = session.clone();
        }
        self.requests.write_all(format!("{request}\0").as_bytes()).unwrap();
    }

    /// The next message. An error in the page, or a dialog, fails the test.
    fn receive(&mut self) -> Value {
        let mut bytes = Vec::new();
        self.replies.read_until(0, &mut bytes).unwrap();
        assert_eq!(bytes.pop(), Some(0), "Chromium has ended");
        let message: Value = serde_json::from_slice(&bytes).unwrap();
        let method = message["method"].as_str().unwrap_or_default();
        let is_trouble =
            matches!(method, "Runtime.exceptionThrown" | "Page.javascriptDialogOpening");
        assert!(!is_trouble && message["error"].is_null(), "{message}");
        message
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Closing, unlike killing, lets Chromium finish with its profile before that is removed.
        if self.requests.write_all(b"{\"id\":0,\"method\":\"Browser.close\"}\0").is_ok() {
            let _ = std::io::copy(&mut self.replies, &mut std::io::sink());
        }
        let _ = self.child.wait();
    }
}
