//! A managed service's rules, applied on loopback in front of two real servers.

use std::{
    io::{BufReader, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Weak},
    thread,
};

use parking_lot::Mutex;
use redis::{ConnectionLike, RedisResult, Value};

use super::Server;

/// Scripts run as a user who may use neither `TIME` nor `INFO`.
const SCRIPT_USER: &str = "user scripts on nopass ~* +@all -time -info";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sharding {
    None,
    /// `MGET` may span shards, but a script's keys must share a hash slot.
    RefusesAcrossSlots,
    /// A script goes to the shard of its first key, with no error.
    ByFirstKey,
    /// The same, and hash tags mean nothing.
    ByFirstKeyWithoutTags,
}

/// It hides its replication, and denies `TIME` and `INFO` to scripts.
pub struct Service {
    pub port: u16,
    pub shards: [Server; 2],
    sharding: Arc<Mutex<Sharding>>,
}

impl Service {
    pub fn start(sharding: Sharding) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let shards = [(); 2].map(|()| Server::with(SCRIPT_USER));
        let (ports, sharding) =
            (shards.each_ref().map(|shard| shard.port), Arc::new(sharding.into()));
        let rule = Arc::downgrade(&sharding);
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| rule.strong_count() > 0) {
                let rule = rule.clone();
                thread::spawn(move || serve(client, ports, rule));
            }
        });
        Self { port, shards, sharding }
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub fn reshard(&self, sharding: Sharding) {
        *self.sharding.lock() = sharding;
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        // Ends the thread that accepts connections.
        self.sharding = Arc::new(Sharding::None.into());
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

fn serve(mut client: TcpStream, ports: [u16; 2], rule: Weak<Mutex<Sharding>>) -> RedisResult<()> {
    client.set_nodelay(true)?;
    let connect = |user: &str, port| {
        redis::Client::open(format!("redis://{user}127.0.0.1:{port}"))?.get_connection()
    };
    let mut plain = [connect("", ports[0])?, connect("", ports[1])?];
    let mut scripts = [connect("scripts:x@", ports[0])?, connect("scripts:x@", ports[1])?];
    let (mut requests, mut parser) = (BufReader::new(client.try_clone()?), redis::Parser::new());
    loop {
        let words: Vec<Vec<u8>> = redis::from_redis_value(parser.parse_value(&mut requests)?)?;
        let Some(sharding) = rule.upgrade().map(|rule| *rule.lock()) else { return Ok(()) };
        let slot = |key: &[u8]| {
            let tag = key.split(|byte| b"{}".contains(byte)).nth(1);
            let tag = tag.filter(|_| sharding != Sharding::ByFirstKeyWithoutTags);
            if sharding == Sharding::None {
                0
            } else {
                xxhash_rust::xxh3::xxh3_64(tag.unwrap_or(key))
            }
        };
        let send = |shards: &mut [redis::Connection; 2], slot: u64, words: &[Vec<u8>]| {
            let command =
                words.iter().fold(redis::Cmd::new(), |mut command, word| command.arg(word).take());
            shards[slot as usize % 2].req_command(&command).map(|reply| encode(&reply))
        };
        let reply = match &words[0].to_ascii_uppercase()[..] {
            b"INFO" => b"$0\r\n\r\n".to_vec(),
            b"MGET" => {
                let mut reply = format!("*{}\r\n", words.len() - 1).into_bytes();
                for key in &words[1..] {
                    reply.extend(send(&mut plain, slot(key), &[b"GET".to_vec(), key.clone()])?);
                }
                reply
            }
            b"EVAL" | b"EVALSHA" => {
                let keys = &words[3..][..String::from_utf8_lossy(&words[2]).parse().unwrap()];
                let is_spread = keys.iter().any(|key| slot(key) != slot(&keys[0]));
                if is_spread && sharding == Sharding::RefusesAcrossSlots {
                    b"-CROSSSLOT Keys in request don't hash to the same slot\r\n".to_vec()
                } else {
                    send(&mut scripts, slot(&keys[0]), &words)?
                }
            }
            _ => {
                let key = words.iter().find(|word| word.contains(&b':'));
                send(&mut plain, key.map_or(0, |key| slot(key)), &words)?
            }
        };
        client.write_all(&reply)?;
    }
}

fn encode(value: &Value) -> Vec<u8> {
    match value {
        Value::Nil => b"$-1\r\n".to_vec(),
        Value::Okay => b"+OK\r\n".to_vec(),
        Value::Int(number) => format!(":{number}\r\n").into_bytes(),
        Value::SimpleString(text) => format!("+{text}\r\n").into_bytes(),
        Value::BulkString(bytes) => {
            [format!("${}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat()
        }
        Value::ServerError(error) => {
            format!("-{} {}\r\n", error.code(), error.details().unwrap_or_default()).into_bytes()
        }
        Value::Array(items) => {
            format!("*{}\r\n", items.len()).bytes().chain(items.iter().flat_map(encode)).collect()
        }
        other => panic!("{other:?} is not RESP2"),
    }
}
