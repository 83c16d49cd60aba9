//! What sessions hold. It follows from a session's number, so every contender gets the same.

use rand::{
    Rng, SeedableRng,
    distr::{Alphanumeric, SampleString},
    rngs::StdRng,
    seq::IndexedRandom,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// A counter starts at a multiple of this, so that its leading digits name its session.
pub const COUNTER_STEP: u64 = 10_000_000;

const WORDS: [&str; 16] = [
    "amber", "birch", "cobalt", "denim", "élan", "fjord", "ginger", "hazel", "indigo", "jade",
    "kelp", "linen", "maple", "nickel", "olive", "青磁",
];

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Shape {
    /// A name and a counter.
    Tiny,
    /// Seven attributes, one of them a cart of about this many items.
    Cart(usize),
    /// Seven attributes, one of them about this many random characters, as an access token is.
    Token(usize),
    /// This many short attributes.
    Wide(usize),
}

pub const SMALL: Shape = Shape::Cart(3);
pub const LARGE: Shape = Shape::Cart(90);
pub const LARGE_RANDOM: Shape = Shape::Token(3800);

pub fn name(session: usize) -> String {
    format!("{} {session}", WORDS[session % WORDS.len()])
}

pub fn first_count(session: usize) -> u64 {
    (session as u64 + 1) * COUNTER_STEP
}

impl Shape {
    pub fn attributes(self, session: usize) -> Vec<(String, Value)> {
        let rng = &mut StdRng::seed_from_u64(session as u64);
        let mut all = vec![
            ("name".into(), json!(name(session))),
            ("count".into(), json!(first_count(session))),
        ];
        let (key, bulk) = match self {
            Self::Tiny => return all,
            Self::Wide(width) => {
                all.extend((2..width).map(|n| (format!("field-{n}"), json!(random(rng, 12)))));
                return all;
            }
            Self::Cart(items) => ("cart", (0..about(rng, items)).map(|_| item(rng)).collect()),
            Self::Token(length) => {
                let length = about(rng, length);
                ("token", json!(random(rng, length)))
            }
        };
        let rest = [
            ("csrf", json!(random(rng, 32))),
            ("locale", json!(["en-GB", "de-DE", "pt-BR", "zh-CN"].choose(rng))),
            ("roles", json!(["member", "editor", "admin"][..rng.random_range(1..=3)])),
            ("seen", json!(rng.random_range(1_700_000_000..1_800_000_000))),
            (key, bulk),
        ];
        all.extend(rest.map(|(key, value)| (key.into(), value)));
        all
    }

    /// The mean size of a session as one JSON object.
    pub fn json_bytes(self) -> usize {
        let size = |session| Value::from_iter(self.attributes(session)).to_string().len();
        (0..200).map(size).sum::<usize>() / 200
    }
}

pub fn token(length: usize) -> String {
    random(&mut StdRng::seed_from_u64(length as u64), length)
}

/// Within a third of `mean`.
fn about(rng: &mut StdRng, mean: usize) -> usize {
    rng.random_range(mean - mean / 3..=mean + mean / 3)
}

fn random(rng: &mut StdRng, length: usize) -> String {
    Alphanumeric.sample_string(rng, length)
}

fn item(rng: &mut StdRng) -> Value {
    let sku = format!("{}-{}", WORDS[rng.random_range(..WORDS.len())], random(rng, 4));
    json!({ "sku": sku, "qty": rng.random_range(1..10), "cents": rng.random_range(99..20_000) })
}
