//! A running `toolmend ui`, and Chromium to open it with.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, ChildStdout, Stdio};

use super::{Scratch, Value, installed, json, peer};

pub struct Ui {
    process: Child,
    pub address: String,
    pub port: u16,
    pub token: String,
}

impl Ui {
    pub fn start(scratch: &Scratch) -> Self {
        let mut process =
            scratch.toolmend(&["ui"]).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let address =
            BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let (origin, token) = address.split_once("/#token=").unwrap();
        let port = origin.rsplit(':').next().unwrap().parse().unwrap();
        Self { process, port, token: token.to_owned(), address }
    }

    /// Trades the token, so it works once.
    pub fn overview(&self) -> String {
        let token = format!("Bearer {}", self.token);
        let (_, reply) = self.request("/key", &[("Authorization", &token)], Some(&json!({})));
        let key = format!("Bearer {}", reply.lines().last().unwrap());
        self.request("/screen/", &[("Authorization", &key)], None).1
    }

    /// The status and the whole reply. With a body, it is a POST.
    pub fn request(
        &self,
        path: &str,
        headers: &[(&str, &str)],
        body: Option<&Value>,
    ) -> (u16, String) {
        let (method, body) = body.map_or(("GET", String::new()), |body| ("POST", body.to_string()));
        let own_host = format!("127.0.0.1:{}", self.port);
        let host =
            [("Host", &*own_host)].into_iter().filter(|_| headers.iter().all(|it| it.0 != "Host"));
        let headers = String::from_iter(
            host.chain(headers.iter().copied()).map(|(name, value)| format!("{name}: {value}\r\n")),
        );
        let request = format!(
            "{method} {path} HTTP/1.0\r\nContent-Type: application/json\r\nContent-Length: {}\r\n{headers}\r\n{body}",
            body.len()
        );
        let (mut stream, mut reply) = (TcpStream::connect(&own_host).unwrap(), String::new());
        stream.write_all(request.as_bytes()).unwrap();
        let _ = stream.read_to_string(&mut reply);
        (reply[9..12].parse().unwrap(), reply)
    }
}

impl Drop for Ui {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

pub struct Browser {
    driver: Child,
    answers: BufReader<ChildStdout>,
}

impl Browser {
    pub fn at(scratch: &Scratch, address: &str) -> Self {
        let mut driver = scratch.command("node");
        driver.arg(peer("browser.mjs")).arg(installed("node_modules"));
        let mut driver = driver.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut browser = Self { answers: BufReader::new(driver.stdout.take().unwrap()), driver };
        browser.run(&format!("await page.goto({})", json!(address)));
        browser
    }

    /// JavaScript with Playwright's `page`, `context` and `browser`. An error of the page fails it.
    #[track_caller]
    pub fn run(&mut self, code: &str) -> Value {
        writeln!(self.driver.stdin.as_ref().unwrap(), "{}", json!(code)).unwrap();
        let mut line = String::new();
        self.answers.read_line(&mut line).unwrap();
        let answer: Value = serde_json::from_str(&line).unwrap();
        assert_eq!(answer["errors"], json!([]), "{code}");
        answer["value"].clone()
    }

    /// Waits until the text is visible.
    #[track_caller]
    pub fn sees(&mut self, text: &str) -> &mut Self {
        self.run(&format!(
            "await page.getByText({}).filter({{visible: true}}).first().waitFor()",
            json!(text)
        ));
        self
    }

    #[track_caller]
    pub fn follows(&mut self, link: &str) -> &mut Self {
        self.run(&format!(
            "await page.getByRole('link', {{name: {}}}).first().click()",
            json!(link)
        ));
        self
    }

    /// With the keyboard.
    #[track_caller]
    pub fn presses(&mut self, button: &str) -> &mut Self {
        self.run(&format!(
            "await page.getByRole('button', {{name: {}, exact: true}}).press('Enter')",
            json!(button)
        ));
        self
    }

    #[track_caller]
    pub fn types(&mut self, label: &str, text: &str) -> &mut Self {
        self.run(&format!("await page.getByLabel({}).fill({})", json!(label), json!(text)));
        self
    }

    /// That of each element which matches, once there is one.
    #[track_caller]
    pub fn texts(&mut self, selector: &str) -> String {
        let found = format!("page.locator({})", json!(selector));
        let code = format!(
            "await {found}.first().waitFor({{state: 'attached'}}); return (await {found}.allTextContents()).join('\\n')"
        );
        self.run(&code).as_str().unwrap().to_owned()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        drop(self.driver.stdin.take());
        let _ = self.driver.wait();
    }
}
