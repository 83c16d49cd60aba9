//! Requests as Lua scripts, and their replies as answers.

use super::{Answer, Generation, Request, Shape};
use crate::{
    Error, Key, Result,
    clock::Timestamp,
    store::{Command, Reply, Script},
};

macro_rules! script {
    ($file:literal) => {
        Script::new(concat!(include_str!("layout.lua"), include_str!($file)))
    };
}

static CHECK: Script = script!("check.lua");
static ADD: Script = script!("add.lua");
static BEGIN: Script = script!("begin.lua");
static UPLOAD: Script = script!("upload.lua");
static FINISH: Script = script!("finish.lua");
static DISCARD: Script = script!("discard.lua");
static DOWNLOAD: Script = script!("download.lua");

pub(super) fn command(key: &Key, request: Request<'_>, now: Timestamp) -> Command {
    let run = |script| Command::script(script, [key]);
    match request {
        Request::Status => run(&CHECK),
        Request::Check(item) => run(&CHECK).arg(item.0.to_vec()),
        Request::Add(items) => {
            run(&ADD).arg(items.iter().flat_map(|item| item.0).collect::<Vec<_>>())
        }
        Request::Begin { shape, deadline } => run(&BEGIN)
            .number(shape.bytes() as u64)
            .number(shape.hashes().into())
            .number(deadline.as_millis())
            // Ids rise with time, and two that are made around a loss of the filter must differ.
            .number(now.as_millis() * 1000 + rand::random_range(0..1000)),
        Request::Upload { generation, offset, bits } => {
            run(&UPLOAD).number(generation.id).number(offset as u64).arg(bits)
        }
        Request::Finish { generation, deadline } => {
            run(&FINISH).number(generation.id).number(deadline.as_millis())
        }
        Request::Discard => run(&DISCARD),
        Request::Download { offset, length } => {
            run(&DOWNLOAD).number(offset as u64).number(length as u64)
        }
    }
}

pub(super) fn answer(reply: &Reply) -> Result<Answer> {
    match (reply.items(), reply.number()) {
        ([Reply::Bytes(history), live, deadline, given, Reply::Bytes(bits)], _) => Ok(Answer {
            history: history.clone(),
            live: generation(live),
            deadline: Timestamp::from_millis(deadline.number().unwrap_or(0)),
            generation: generation(given),
            bits: bits.clone(),
        }),
        (_, Some(version)) => Err(Error::newer_format("a Bloom filter", version as u8)),
        _ => Err(Error::unavailable("a Bloom filter's script gave a reply of an unexpected shape")),
    }
}

fn generation(reply: &Reply) -> Option<Generation> {
    let [id, bytes, hashes] = reply.items() else { return None };
    Some(Generation { id: id.number()?, shape: Shape::new(bytes.number()?, hashes.number()?)? })
}
