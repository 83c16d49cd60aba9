//! The `cloakroom` command, run as an operator would.

use std::{
    future::pending,
    process::{Command, Output, Stdio},
    time::Duration,
};

use cloakroom::{
    EndReason, Event, EventKind, Import, Secret, Session, Sessions, Store,
    code::{Codes, Recipient},
};
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;
use tower_sessions::{
    MemoryStore, SessionStore,
    session::{Id, Record},
};

use crate::support::{App, Browser, Cluster, Sentinel, Server};

const SECRET: &str = "0123456789abcdef0123456789abcdef";
const LABEL: &str = "é\u{1b}[2J\u{9b}\u{202e}\n";

fn command(url: &str, args: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_cloakroom"));
    command.env_clear().env("CLOAKROOM_URL", url).env("CLOAKROOM_SECRET", SECRET);
    command.args(args.split(' '));
    command
}

fn text(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(status.success(), "{}", String::from_utf8_lossy(&stderr));
    let text = String::from_utf8(stdout).unwrap();
    assert!(!text.contains(['\u{1b}', '\u{9b}', '\u{202e}']));
    text
}

/// What a command that must fail says.
fn complaint(command: &mut Command) -> String {
    let Output { status, stderr, .. } = command.output().unwrap();
    assert_eq!(status.code(), Some(1));
    String::from_utf8(stderr).unwrap()
}

async fn shop(url: &str) -> Store {
    Store::builder().namespace("shop").timeout(Duration::from_secs(30)).connect(url).await.unwrap()
}

async fn serves_an_operator(url: &str) {
    let (store, secret) = (shop(url).await, Secret::new(SECRET).unwrap());
    let shop = |args: &str| command(url, &format!("--namespace shop --json {args}"));
    let json = |args: &str| serde_json::from_str::<Value>(&text(&mut shop(args))).unwrap();
    let app = App(Sessions::builder(store.clone()).encrypt(secret.clone()).build().unwrap());
    let sign_in = async |session: Session| {
        session.set_label(LABEL);
        Ok(session.login("ada").await?)
    };
    let mut browser = Browser::default();
    for _ in 0..20 {
        browser = app.call(&Browser::default(), sign_in).await.browser();
    }

    let keys = json("keys");
    assert_eq!((&keys[0]["table"], &keys[0]["keys"]), (&"session:data".into(), &20.into()));
    let first = &json("list ada")[0];
    assert_eq!(first["label"], LABEL);
    assert_eq!(text(&mut command(url, "list ada --namespace shop")).lines().count(), 21);
    let wrong = SECRET.to_uppercase();
    assert!(!shop("list ada").env_remove("CLOAKROOM_SECRET").output().unwrap().status.success());
    assert!(!shop("list ada").env("CLOAKROOM_SECRET", &wrong).output().unwrap().status.success());

    let device = first["device"].as_str().unwrap();
    assert_eq!(json(&format!("revoke ada --device {device}"))["revoked"], 1);
    assert_eq!(text(shop("revoke ada").env("CLOAKROOM_SECRET", &wrong)), "{\"revoked\":19}\n");
    assert_eq!(app.user(&browser).await, None);

    let mut browsers = Vec::new();
    for user in ["acme/ann", "acme/bob", "other/acme/"] {
        browsers.push(app.member(user).await);
    }
    assert_eq!(json("revoke --prefix acme/")["revoked"], 2);
    assert_eq!(app.user(&browsers[1]).await, None);
    assert!(app.user(&browsers[2]).await.is_some());
    assert!(
        complaint(shop("revoke --everyone").env("CLOAKROOM_SECRET", &wrong)).contains("secret")
    );
    assert_eq!(json("revoke --everyone")["revoked"], 1);
    assert_eq!(app.user(&browsers[2]).await, None);

    let codes = Codes::builder(store, "login", secret).build().unwrap();
    let ada = Recipient::parse("ada@example.com").unwrap();
    codes.issue(&ada).await.unwrap();
    codes.issue(&ada).await.unwrap_err();
    json("unlock login ada@Example.com");
    codes.issue(&ada).await.unwrap();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn it_serves_an_operator_on_every_topology() {
    serves_an_operator(&Server::start().url()).await;
    serves_an_operator(&Sentinel::start(600_000).url()).await;
    serves_an_operator(&Cluster::start(600_000).url()).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_command_that_finds_nothing_to_do_fails_and_says_what_to_check() {
    let server = Server::start();
    let store = shop(&server.url()).await;
    let app = App(Sessions::builder(store.clone()).table("admin").build().unwrap());
    let browser = app.member("ada").await;
    let codes = Codes::builder(store, "login", Secret::new(SECRET).unwrap()).build().unwrap();
    codes.issue(&Recipient::parse("ada@example.com").unwrap()).await.unwrap();

    let run = |args: &str| command(&server.url(), args);
    for args in [
        "revoke ada --table admin",
        "revoke ada --namespace shop",
        "revoke eda --namespace shop --table admin",
        "revoke --everyone --table admin",
        "revoke --prefix b --namespace shop --table admin",
        "unlock login ada@example.com",
        "unlock reset ada@example.com --namespace shop",
    ] {
        assert!(complaint(&mut run(args)).contains("namespace"), "{args}");
    }
    let mut unlock = run("unlock login ada@example.com --namespace shop");
    assert!(complaint(unlock.env("CLOAKROOM_SECRET", SECRET.to_uppercase())).contains("secret"));
    for args in [
        "revoke",
        "revoke --prefix=",
        "revoke ada --everyone",
        "revoke --everyone --device 00010203abcdef07",
    ] {
        assert_eq!(run(args).output().unwrap().status.code(), Some(2), "{args}");
    }
    assert_eq!(text(&mut run("revoke ada --missing-ok")), "Sessions revoked: 0\n");
    assert!(app.user(&browser).await.is_some());

    text(&mut run("revoke ada --namespace shop --table admin"));
    assert_eq!(app.user(&browser).await, None);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_secret_file_works_however_the_app_reads_it_and_an_event_follows() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for (in_file, in_app, whom) in
        [("\n", "\n", "ada"), ("\r\n", "", "ada"), ("", "\n", "--everyone")]
    {
        let server = Server::start();
        std::fs::write(&file, format!("{SECRET}{in_file}")).unwrap();
        let run = |args: &str| {
            let mut command = command(&server.url(), &format!("--namespace shop {args}"));
            text(command.env_remove("CLOAKROOM_SECRET").env("CLOAKROOM_SECRET_FILE", file.path()))
        };
        let (store, secret) =
            (shop(&server.url()).await, Secret::new(format!("{SECRET}{in_app}")).unwrap());

        let codes = Codes::builder(store.clone(), "login", secret.clone()).build().unwrap();
        let ada = Recipient::parse("ada@example.com").unwrap();
        codes.issue(&ada).await.unwrap();
        run("unlock login ada@example.com");
        codes.issue(&ada).await.unwrap();

        let app = App(Sessions::builder(store).encrypt(secret).record_events().build().unwrap());
        let (report, mut events) = tokio::sync::mpsc::unbounded_channel();
        let handler = move |event| std::future::ready(report.send(event));
        let _handling =
            AbortOnDropHandle::new(tokio::spawn(app.0.handle_events(handler, pending::<()>())));
        app.user(&app.member("ada").await).await.unwrap();
        assert_eq!(run("list ada").lines().count(), 2);
        run(&format!("revoke {whom}"));
        let ended = async {
            loop {
                let event: Event = events.recv().await.unwrap();
                if event.kind == EventKind::Ended(EndReason::Revoked) {
                    return event.user;
                }
            }
        };
        let user = tokio::time::timeout(Duration::from_secs(60), ended).await.unwrap();
        assert_eq!(user.as_deref(), Some("ada"));
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_revocation_reaches_sessions_that_are_still_to_be_imported() {
    let server = Server::start();
    let old = MemoryStore::default();
    let mut browsers = Vec::new();
    for user in ["ada", "bob"] {
        let expiry_date = time::OffsetDateTime::now_utc() + Duration::from_secs(3600);
        let record =
            Record { id: Id::default(), data: [("user".into(), user.into())].into(), expiry_date };
        old.save(&record).await.unwrap();
        browsers.push(Browser::with("cookie", format!("id={}", record.id)));
    }
    let import = Import::new(old, "id").user(|old| Some(old.data["user"].as_str()?.into()));
    let app = App(Sessions::builder(shop(&server.url()).await).import(import).build().unwrap());
    let run = |args: &str| command(&server.url(), &format!("--namespace shop {args}"));

    assert!(complaint(&mut run("revoke ada")).contains("none will be imported"));
    assert_eq!(app.user(&browsers[0]).await, None);
    assert_eq!(app.user(&browsers[1]).await.as_deref(), Some("bob"));
    assert!(complaint(&mut run("revoke --everyone")).contains("old store"));
}

#[test]
fn other_apps_keys_are_counted_as_text_and_kept_out_of_a_namespace() {
    let server = Server::start();
    for key in [&b"plain"[..], b"a\x1b\xff:b:c", b"shop:cache:orders:1"] {
        redis::cmd("SET").arg(key).arg(1).exec(&mut server.connection().unwrap()).unwrap();
    }
    let all = text(&mut command(&server.url(), "keys"));
    assert!(["(other)", r"a\x1b\xff:b", "shop:cache:orders"].iter().all(|row| all.contains(row)));
    assert_eq!(text(&mut command(&server.url(), "keys --namespace shop")).lines().count(), 2);
    assert_eq!(text(&mut command(&server.url(), "keys --json --namespace s*")), "[]\n");
}

#[test]
fn a_url_comes_from_a_file_and_a_closed_pipe_is_no_failure() {
    let (server, file) = (Server::start(), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, server.url() + "\n").unwrap();
    let mut keys = command("", "keys");
    keys.env_remove("CLOAKROOM_URL").env("CLOAKROOM_URL_FILE", file.path());
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    text(keys.stdout(Stdio::from(writer)));
}
