//! The examples, run as separate processes and spoken to over HTTP.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::{Child, Command, Stdio},
    sync::{LazyLock, mpsc},
    time::Duration,
};

use serde_json::Value;

use crate::support::Server;

const PATIENCE: Duration = Duration::from_secs(60);

/// Cargo's account of building the examples. `cargo test --test suite` alone leaves them stale.
static BUILT: LazyLock<Vec<Value>> = LazyLock::new(|| {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--all-features", "--message-format=json-render-diagnostics"]);
    cargo.args(["--example=counter", "--example=login"]);
    // Build scripts that watch what cargo sets for a test would run again.
    for (name, _) in std::env::vars() {
        if name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(name);
        }
    }
    let output = cargo.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::Deserializer::from_slice(&output.stdout).into_iter().map(Result::unwrap).collect()
});

/// The command for one instance of an example, on a port of the system's choice.
fn example(name: &str) -> Command {
    let mut built = BUILT.iter().filter(|message| message["target"]["name"] == name);
    let mut command = Command::new(built.find_map(|built| built["executable"].as_str()).unwrap());
    command.arg(if name == "counter" { "0" } else { "127.0.0.1:0" });
    command.env_clear().env("NO_COLOR", "1").env("SECRET", "s".repeat(32));
    command
}

struct Process {
    child: Child,
    lines: mpsc::Receiver<String>,
    address: String,
}

impl Process {
    fn spawn(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let output = child.stdout.take().unwrap().chain(child.stderr.take().unwrap());
        let (send, lines) = mpsc::channel();
        std::thread::spawn(move || {
            BufReader::new(output).lines().map_while(Result::ok).try_for_each(|it| send.send(it))
        });
        Self { child, lines, address: String::new() }
    }

    fn serve(command: &mut Command) -> Self {
        let mut process = Self::spawn(command);
        process.address = process.logged("listening on http://");
        process
    }

    /// Waits for a line that holds `text`, and gives the rest of it.
    fn logged(&self, text: &str) -> String {
        std::iter::from_fn(|| self.lines.recv_timeout(PATIENCE).ok())
            .find_map(|line| Some(line.split_once(text)?.1.to_owned()))
            .unwrap_or_else(|| panic!("the example never said {text:?}"))
    }

    /// The form with the next code that is logged for `address`.
    fn code_for(&self, address: &str) -> String {
        format!("code={}", self.logged(&format!("the code for {address} is ")))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A client that keeps its cookies. Replies are whole: status line, headers and body.
#[derive(Clone, Default)]
struct Client {
    cookies: BTreeMap<String, String>,
    headers: &'static str,
}

impl Client {
    fn get(&mut self, to: &Process, path: &str) -> String {
        self.send(to, "GET", path, "")
    }

    fn post(&mut self, to: &Process, path: &str, form: &str) -> String {
        self.send(to, "POST", path, form)
    }

    fn send(&mut self, to: &Process, method: &str, path: &str, form: &str) -> String {
        let Self { cookies, headers } = self;
        let cookie: String =
            cookies.iter().map(|(name, value)| format!("{name}={value}; ")).collect();
        let request = format!(
            "{method} {path} HTTP/1.0\r\ncookie: {cookie}\r\n{headers}content-length: {}\r\n\
             content-type: application/x-www-form-urlencoded\r\n\r\n{form}",
            form.len()
        );
        let mut stream = TcpStream::connect(&to.address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        let reply = std::io::read_to_string(stream).unwrap();
        for set in reply.lines().filter_map(|line| line.strip_prefix("set-cookie: ")) {
            let (name, value) = set.split(';').next().unwrap().split_once('=').unwrap();
            cookies.insert(name.into(), value.into());
        }
        reply
    }

    /// Asks for a code, and reads it from the log.
    fn ask(&mut self, to: &Process, address: &str) -> String {
        holds(self.post(to, "/login", &format!("address={address}")), "location: /code");
        to.code_for(address)
    }

    fn sign_in(&mut self, to: &Process, address: &str) {
        let code = self.ask(to, address);
        holds(self.post(to, "/code", &code), "location: /\r");
    }

    /// Sends a form twice with the same cookies, and keeps only the second reply.
    fn double_click(&mut self, to: &Process, path: &str, form: &str) -> String {
        self.clone().post(to, path, form);
        self.post(to, path, form)
    }
}

#[track_caller]
fn holds(reply: String, text: &str) {
    assert!(reply.contains(text), "no {text:?} in:\n{reply}");
}

fn two_on(redis: &Server, name: &str) -> [Process; 2] {
    ["one", "two"].map(|instance| {
        Process::serve(example(name).env("REDIS_URL", redis.url()).env("INSTANCE", instance))
    })
}

#[test]
fn two_processes_share_a_session_through_redis() {
    let redis = Server::start();
    let [one, two] = two_on(&redis, "counter");
    let mut client = Client::default();
    holds(client.get(&one, "/"), "visit 1\n");
    holds(client.get(&two, "/"), "visit 2\n");
    holds(client.get(&one, "/"), "visit 3\n");
    holds(Client::default().get(&two, "/"), "visit 1\n");
}

#[test]
fn an_unreachable_redis_ends_an_example_with_an_error() {
    let redis = Server::start();
    redis.kill();
    for name in ["counter", "login"] {
        let mut process = Process::spawn(example(name).env("REDIS_URL", redis.url()));
        holds(process.logged("Error: "), "Redis");
        assert_eq!(process.child.wait().unwrap().code(), Some(1));
    }
}

#[test]
fn without_redis_an_example_says_that_it_uses_memory() {
    for name in ["counter", "login"] {
        Process::spawn(&mut example(name)).logged("sessions are kept in memory");
    }
}

#[test]
fn an_instance_with_an_address_needs_a_secret() {
    holds(Process::spawn(example("login").env_remove("SECRET")).logged("Error: "), "SECRET");
}

#[test]
fn signing_in_and_out_holds_across_processes() {
    let redis = Server::start();
    let [one, two] = two_on(&redis, "login");
    let mut ada = Client::default();
    let code = ada.ask(&one, "ada@example.com");
    holds(ada.get(&two, "/"), "location: /login");
    holds(ada.post(&two, "/code", &code), "set-cookie: __Host-session=");
    holds(ada.get(&one, "/"), "Signed in as <strong>ada@example.com<");
    holds(ada.get(&two, "/"), r#"class="badge">two<"#);

    let mut copy = Client { headers: "sec-fetch-site: cross-site\r\n", ..ada.clone() };
    holds(copy.post(&one, "/logout", ""), "403 Forbidden");
    holds(copy.get(&one, "/"), "Signed in as");

    holds(ada.post(&one, "/logout/everywhere", ""), "location: /code");
    ada.post(&two, "/code", &one.code_for("ada@example.com"));
    holds(ada.get(&two, "/login"), "You are signed out on every device.");
    holds(copy.get(&two, "/"), "location: /login");
}

#[test]
fn a_double_click_on_any_form_does_what_one_click_does() {
    let app = Process::serve(&mut example("login"));
    let mut ada = Client::default();
    ada.get(&app, "/login");
    for _ in 0..2 {
        holds(ada.double_click(&app, "/login", "address=ada@example.com"), "location: /code");
        holds(ada.double_click(&app, "/code", &app.code_for("ada@example.com")), "location: /\r");
        let page = ada.get(&app, "/");
        assert_eq!(page.matches("<li>").count(), 1, "{page}");
        holds(ada.double_click(&app, "/logout", ""), "location: /login");
        holds(ada.get(&app, "/"), "location: /login");
    }
}

#[test]
fn a_stranger_cannot_lock_out_a_browser_that_has_signed_in_before() {
    let app = Process::serve(&mut example("login"));
    let (mut ada, mut stranger) = (Client::default(), Client::default());
    ada.sign_in(&app, "ada@example.com");
    ada.post(&app, "/logout", "");

    let right = stranger.ask(&app, "ada@example.com");
    let wrong = if right == "code=000000" { "code=000001" } else { "code=000000" };
    for _ in 0..5 {
        holds(stranger.post(&app, "/code", wrong), "422 Unprocessable");
    }
    holds(stranger.post(&app, "/code", wrong), "429 Too Many");
    ada.sign_in(&app, "ada@example.com");
}

#[test]
fn signing_out_another_device_takes_a_fresh_code() {
    let app = Process::serve(&mut example("login"));
    let (mut laptop, mut phone) = (Client::default(), Client::default());
    laptop.sign_in(&app, "ada@example.com");
    phone.sign_in(&app, "ada@example.com");
    let page = laptop.get(&app, "/");
    let revoke = page.split('"').find(|part| part.starts_with("/devices/")).unwrap();

    holds(laptop.post(&app, revoke, ""), "location: /code");
    let code = app.code_for("ada@example.com");
    holds(laptop.get(&app, "/code"), "Sign out that device");
    holds(laptop.post(&app, "/code/resend", ""), "429 Too Many");
    holds(laptop.post(&app, "/code", "code=1"), "422 Unprocessable");
    holds(phone.get(&app, "/"), "Signed in as");

    laptop.post(&app, "/code", &code);
    holds(laptop.get(&app, "/"), "That device is signed out.");
    holds(phone.get(&app, "/"), "location: /login");
}

#[test]
fn what_was_typed_comes_back_as_text() {
    let app = Process::serve(&mut example("login"));
    let reply = Client::default().post(&app, "/login", "address=%22><b>");
    holds(reply.clone(), "422 Unprocessable");
    holds(reply, r#"value="&#34;&#62;&#60;b&#62;""#);
}

#[test]
fn code_requests_are_capped_per_address_across_processes() {
    let redis = Server::start();
    let instances = two_on(&redis, "login");
    // One more is allowed each minute, so a slow machine may get past ten, but not to twenty.
    let replies = (0..20).map(|n| {
        Client::default().post(&instances[n % 2], "/login", &format!("address={n}@example.com"))
    });
    let (sent, refusal) = replies.enumerate().find(|(_, it)| !it.contains("303 See")).unwrap();
    assert!(sent >= 10, "refused after {sent}");
    holds(refusal.clone(), "429 Too Many");
    holds(refusal, "retry-after: ");
}
