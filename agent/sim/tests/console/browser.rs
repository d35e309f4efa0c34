//! Headless Chromium, driven by the DevTools protocol over its own pipes.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, ensure};
use rooivalk_sim::rig::wait_for;
use serde_json::{Value, json};
use tempfile::TempDir;

pub struct Browser {
    process: Child,
    answers: BufReader<ChildStdout>,
    calls: u64,
    session: Option<Value>,
    /// Uncaught exceptions and breaches of the content security policy.
    pub errors: Vec<Value>,
    _profile: TempDir,
}

impl Browser {
    pub fn open(url: &str) -> Result<Self> {
        let profile = tempfile::tempdir()?;
        let mut process = Command::new("sh")
            .args(["-c", r#"exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#, "sh"])
            .args([
                "--headless",
                "--remote-debugging-pipe",
                "--disable-gpu",
                "--disable-dev-shm-usage",
            ])
            // CI runs as root, and the page is our own.
            .args(["--no-sandbox", "--disable-background-networking", "--no-proxy-server"])
            .arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let answers = BufReader::new(process.stdout.take().unwrap());
        let mut browser = Self {
            process,
            answers,
            calls: 0,
            session: None,
            errors: Vec::new(),
            _profile: profile,
        };
        let tab = browser.call("Target.createTarget", json!({"url": "about:blank"}))?;
        let attached = browser
            .call("Target.attachToTarget", json!({"targetId": tab["targetId"], "flatten": true}))?;
        browser.session = Some(attached["sessionId"].clone());
        browser.call("Runtime.enable", json!({}))?;
        browser.call("Log.enable", json!({}))?;
        browser.call("Page.navigate", json!({"url": url}))?;
        Ok(browser)
    }

    pub fn call(&mut self, method: &str, params: Value) -> Result<Value> {
        self.calls += 1;
        let mut call = json!({"id": self.calls, "method": method, "params": params});
        if let Some(session) = &self.session {
            call["sessionId"] = session.clone();
        }
        self.process.stdin.as_mut().unwrap().write_all(format!("{call}\0").as_bytes())?;
        loop {
            let bytes = (&mut self.answers)
                .split(0)
                .next()
                .context("Chromium ended; is it installed?")??;
            let mut message: Value = serde_json::from_slice(&bytes)?;
            if message["id"] == self.calls {
                ensure!(message["error"].is_null(), "{method}: {message}");
                return Ok(message["result"].take());
            }
            if message["method"] == "Runtime.exceptionThrown"
                || message["params"]["entry"]["source"] == "security"
            {
                self.errors.push(message);
            }
        }
    }

    pub fn evaluate(&mut self, script: &str) -> Result<Value> {
        let mut answer =
            self.call("Runtime.evaluate", json!({"expression": script, "returnByValue": true}))?;
        Ok(answer["result"]["value"].take())
    }

    pub fn wait_until(&mut self, script: &str) -> Result<()> {
        let waited = wait_for(script, || self.evaluate(script).ok().filter(|value| *value == true));
        waited.map(drop).with_context(|| {
            format!("{:?} {:?}", self.evaluate("document.body.innerText"), self.errors)
        })
    }

    /// Waits until the first element that `selector` matches shows `text`.
    pub fn wait_for_text(&mut self, selector: &str, text: &str) -> Result<()> {
        self.wait_until(&format!(
            "document.querySelector({}).innerText.includes({})",
            json!(selector),
            json!(text)
        ))
    }

    pub fn press(&mut self, key: &str, code: u8) -> Result<()> {
        for phase in ["keyDown", "keyUp"] {
            let text =
                if phase == "keyDown" { char::from(code).to_string() } else { String::new() };
            self.call(
                "Input.dispatchKeyEvent",
                json!({"type": phase, "key": key, "windowsVirtualKeyCode": code, "text": text}),
            )?;
        }
        Ok(())
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Closing its pipe makes Chromium end, with all its helpers.
        drop(self.process.stdin.take());
        if wait_for("Chromium to end", || self.process.try_wait().ok()?).is_err() {
            let _ = self.process.kill();
        }
    }
}
