//! An app at each step of a rolling deploy, in a process of its own.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader, Read},
    process::{Child, Command, Stdio},
    time::Duration,
};

use axum::{Router, extract::Path, http::StatusCode, routing::get};
use cloakroom::{
    Import, Session, Sessions, Store,
    tower_sessions::{self, SessionManagerLayer},
};
use cookie::Cookie;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

use super::old_store;

type Handled<T = ()> = Result<T, Failure>;

struct Failure(String);

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(error.to_string())
    }
}

impl axum::response::IntoResponse for Failure {
    fn into_response(self) -> axum::response::Response {
        (StatusCode::INTERNAL_SERVER_ERROR, self.0).into_response()
    }
}

/// The handlers from before the move.
pub fn old_routes() -> Router {
    let login = async |tower: tower_sessions::Session, Path(user): Path<String>| -> Handled {
        tower.cycle_id().await?;
        tower.insert("user", user).await?;
        Ok(tower.insert("n", 0).await?)
    };
    let me = async |tower| -> Handled<_> { show(&tower).await };
    common_routes().route("/login/{user}", get(login)).route("/me", get(me))
}

pub fn new_routes(sessions: &Sessions) -> Router {
    let login = async |session: Session, Path(user): Path<String>| -> Handled {
        session.login(&user).await?;
        session.insert("user", user).await?;
        Ok(session.insert("n", 0).await?)
    };
    let me = async |session: Session, tower: tower_sessions::Session| -> Handled<_> {
        assert_eq!(session.user().await?, tower.get("user").await?, "two identities");
        show(&tower).await
    };
    let owned = sessions.clone();
    let revoke = async move |Path(user): Path<String>| owned.revoke_all(user).await.map(drop);
    common_routes()
        .route("/login/{user}", get(login))
        .route("/me", get(me))
        .route("/revoke/{user}", get(revoke))
        .layer(sessions.layer())
}

fn common_routes() -> Router {
    let add = async |tower: tower_sessions::Session| -> Handled {
        let n: u32 = tower.get("n").await?.unwrap_or(0);
        Ok(tower.insert("n", n + 1).await?)
    };
    let logout = async |tower: tower_sessions::Session| -> Handled { Ok(tower.flush().await?) };
    Router::new().route("/add", get(add)).route("/logout", get(logout))
}

async fn show(tower: &tower_sessions::Session) -> Handled<String> {
    let user: String = tower.get("user").await?.unwrap_or_default();
    Ok(format!("{user}:{}", tower.get::<u32>("n").await?.unwrap_or(0)))
}

pub fn import(store: impl tower_sessions::SessionStore) -> Import {
    Import::new(store, "id").user(|record| Some(record.data.get("user")?.as_str()?.to_owned()))
}

async fn app(step: &str, url: &str) -> Router {
    let store = Store::builder().timeout(Duration::from_secs(30)).connect(url).await.unwrap();
    let (builder, old) = (Sessions::builder(store), old_store(url).await);
    #[cfg(all(feature = "encryption", feature = "signing"))]
    let protected = {
        let secret = cloakroom::Secret::new([7; 32]).unwrap();
        builder.clone().sign_ids(secret.clone()).encrypt(secret)
    };
    let builder = match step {
        "tower" => return old_routes().layer(SessionManagerLayer::new(old)),
        "beside" => {
            let sessions = builder.import(import(old)).build().unwrap();
            let layer = sessions.beside(sessions.layer(), SessionManagerLayer::new).unwrap();
            return old_routes().layer(layer);
        }
        "import" => builder.import(import(old)),
        "plain" => builder,
        #[cfg(all(feature = "encryption", feature = "signing"))]
        "defer" => protected.defer_signing().defer_encryption(),
        #[cfg(all(feature = "encryption", feature = "signing"))]
        "accept" => protected.accept_unprotected(),
        #[cfg(all(feature = "encryption", feature = "signing"))]
        "protected" => protected,
        _ => panic!("there is no step {step}"),
    };
    new_routes(&builder.build().unwrap())
}

#[tokio::test]
#[ignore = "not a test: the process that `Instance::start` runs"]
async fn serve() {
    let (Ok(step), Ok(url)) = (std::env::var("STEP"), std::env::var("STEP_REDIS")) else { return };
    let (app, listener) = (app(&step, &url).await, TcpListener::bind("127.0.0.1:0").await.unwrap());
    println!("\nport {}", listener.local_addr().unwrap().port());
    // Its input ends with the test's process, however that ends.
    std::thread::spawn(|| {
        let _ = std::io::stdin().read(&mut [0]);
        std::process::exit(0);
    });
    axum::serve(listener, app).await.unwrap();
}

pub struct Instance {
    pub step: &'static str,
    process: Child,
    port: u16,
}

/// A browser's cookies.
#[derive(Clone, Debug, Default)]
pub struct Jar(BTreeMap<String, String>);

pub struct Answer {
    pub status: StatusCode,
    pub body: String,
    cookies: Vec<Cookie<'static>>,
}

impl Instance {
    pub fn start(step: &'static str, url: &str) -> Self {
        let (_, module) = module_path!().split_once("::").unwrap();
        let mut process = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", &format!("{module}::serve"), "--ignored", "--nocapture"])
            .envs([("STEP", step), ("STEP_REDIS", url)])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let port = BufReader::new(process.stdout.as_mut().unwrap())
            .lines()
            .find_map(|line| line.unwrap().strip_prefix("port ")?.parse().ok());
        Self { step, process, port: port.expect("the instance did not start") }
    }

    pub async fn get(&self, jar: &Jar, path: &str) -> Answer {
        let cookies: Vec<_> = jar.0.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let request = format!("GET {path} HTTP/1.0\r\ncookie: {}\r\n\r\n", cookies.join("; "));
        let mut stream = TcpStream::connect(("127.0.0.1", self.port)).await.unwrap();
        let mut response = String::new();
        stream.write_all(request.as_bytes()).await.unwrap();
        stream.read_to_string(&mut response).await.unwrap();
        let (head, body) = response.split_once("\r\n\r\n").expect("the handler has panicked");
        let cookies = head.lines().filter_map(|line| line.strip_prefix("set-cookie: "));
        Answer {
            status: head[9..12].parse().unwrap(),
            body: body.into(),
            cookies: cookies.map(|text| Cookie::parse(text.to_owned()).unwrap()).collect(),
        }
    }

    /// The body of a request that must succeed.
    pub async fn visit(&self, jar: &mut Jar, path: &str) -> String {
        let answer = self.get(jar, path).await;
        assert_eq!(answer.status, StatusCode::OK, "{path} at {}: {}", self.step, answer.body);
        jar.obey(&answer);
        answer.body
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

impl Jar {
    pub fn obey(&mut self, answer: &Answer) {
        for cookie in &answer.cookies {
            match cookie.value() {
                "" => self.0.remove(cookie.name()),
                value => self.0.insert(cookie.name().into(), value.into()),
            };
        }
    }
}
