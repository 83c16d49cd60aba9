//! Finding a stored field that a type ignores, because another build of the app wrote it.
//!
//! Watching the deserializer would miss these in tagged enums and under `flatten`, which serde
//! reads from a buffer. So the value is written again, and a field that does not come back is a
//! suspect. It may only have been renamed, with an `alias`, which shows when it is spoilt: a type
//! that reads the field then fails or changes.

use std::collections::HashSet;

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value as Json, json};

use super::outline::content;

/// Whether `stored`, from which `value` was read, has a field that `T` ignores.
pub(super) fn drops_a_field<T: Serialize + DeserializeOwned>(stored: &[u8], value: &T) -> bool {
    let Ok(written) = serde_json::to_vec(value) else { return true };
    if written == stored {
        return false;
    }
    let (Ok(stored), Ok(written)) =
        (serde_json::from_slice(stored), serde_json::from_slice(&written))
    else {
        return true;
    };
    let mut suspects = Vec::new();
    find_missing(&stored, &written, &mut Vec::new(), &mut suspects);
    if suspects.is_empty() {
        return false;
    }
    let read = |json: &Json| content(&T::deserialize(json).ok()?).ok();
    let Some(unspoilt) = read(&stored) else { return true };
    // One trial stands for the same field in each element of a list.
    let mut tried = HashSet::new();
    suspects.into_iter().any(|path| {
        let names: Vec<_> = path.iter().filter_map(Step::name).collect();
        tried.insert(names) && read(&spoil(stored.clone(), &path)) == Some(unspoilt)
    })
}

#[derive(Clone, Copy)]
enum Step<'a> {
    Field(&'a str),
    Element(usize),
}

impl<'a> Step<'a> {
    fn name(&self) -> Option<&'a str> {
        match self {
            Self::Field(name) => Some(name),
            Self::Element(_) => None,
        }
    }
}

type Path<'a> = Vec<Step<'a>>;

fn find_missing<'a>(
    stored: &'a Json,
    written: &Json,
    at: &mut Path<'a>,
    found: &mut Vec<Path<'a>>,
) {
    let mut compare = |step, stored, written: Option<&Json>| {
        at.push(step);
        match written {
            Some(written) => find_missing(stored, written, at, found),
            None => found.push(at.clone()),
        }
        at.pop();
    };
    match (stored, written) {
        (Json::Object(stored), Json::Object(written)) => {
            for (name, field) in stored {
                compare(Step::Field(name), field, written.get(name));
            }
        }
        (Json::Array(stored), Json::Array(written)) => {
            for (index, (stored, written)) in stored.iter().zip(written).enumerate() {
                compare(Step::Element(index), stored, Some(written));
            }
        }
        _ => {}
    }
}

fn spoil(mut json: Json, path: &[Step]) -> Json {
    let field = path.iter().try_fold(&mut json, |json, step| match *step {
        Step::Field(name) => json.get_mut(name),
        Step::Element(index) => json.get_mut(index),
    });
    if let Some(field) = field {
        *field = json!([[{ "spoilt": [] }], 0, "spoilt"]);
    }
    json
}
