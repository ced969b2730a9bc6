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
    /// The addresses that pages have asked for, and what their policies have refused.
    pub loads: Vec<String>,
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
        let mut browser = Self {
            child,
            requests,
            replies,
            session: None,
            last_id: 0,
            loads: Vec::new(),
            _profile: profile,
        };
        let target = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        let attach = json!({ "targetId": target["targetId"], "flatten": true });
        browser.session = Some(browser.call("Target.attachToTarget", attach)["sessionId"].take());
        browser.call("Page.enable", json!({}));
        browser.call("Runtime.enable", json!({}));
        browser.call("Network.enable", json!({}));
        browser.call("Log.enable", json!({}));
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

    /// The value of a JavaScript expression, or of the promise that it gives.
    pub fn evaluate(&mut self, expression: &str) -> Value {
        let mut reply = self.call(
            "Runtime.evaluate",
            json!({ "expression": expression, "returnByValue": true, "awaitPromise": true }),
        );
        assert!(reply["exceptionDetails"].is_null(), "{expression}: {reply}");
        reply["result"]["value"].take()
    }

    /// Waits until an expression is true, for a minute at most.
    pub fn wait_for(&mut self, condition: &str) {
        self.evaluate(&format!(
            "(async start => {{ while (!({condition})) {{
                if (Date.now() > start + 60000) throw 'never true';
                await new Promise(requestAnimationFrame);
            }} }})(Date.now())"
        ));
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

    /// Presses at one point of an element and lets go at another. A point is a part of the
    /// element's width, and pixels from its top.
    pub fn drag(&mut self, element: &str, from: (f64, f64), to: (f64, f64)) {
        let [from, to] = [from, to].map(|(part, y)| self.point(element, part, &y.to_string()));
        self.mouse_at(&from, &["mouseMoved", "mousePressed"], "none");
        self.mouse_at(&to, &["mouseMoved", "mouseReleased"], "left");
    }

    fn point(&mut self, element: &str, part: f64, y: &str) -> Value {
        self.evaluate(&format!(
            "(box => [box.x + box.width * {part}, box.y + {y}])({element}.getBoundingClientRect())"
        ))
    }

    fn mouse(&mut self, element: &str, kinds: &[&str]) {
        let middle = self.point(element, 0.5, "box.height / 2");
        self.mouse_at(&middle, kinds, "none");
    }

    fn mouse_at(&mut self, point: &Value, kinds: &[&str], held: &str) {
        for kind in kinds {
            let button = if *kind == "mouseMoved" { held } else { "left" };
            let event = json!({ "type": kind, "x": point[0], "y": point[1], "button": button, "clickCount": 1 });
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
        let params = &message["params"];
        let refusal =
            params["entry"]["text"].as_str().filter(|_| params["entry"]["source"] == "security");
        let request = params["request"]["url"].as_str().filter(|url| !url.starts_with("data:"));
        self.loads.extend(request.or(refusal).map(String::from));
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
