//! A pass over a value that shows each of its parts to an observer. It stops at what `serde_json`
//! would write but could not read: that turns NaN into `null`, and writes deeper than it reads.

use std::{any::type_name, fmt};

use serde::ser::{self, Serialize, Serializer};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// `serde_json` reads 128 levels.
const MAX_DEPTH: u8 = 100;

/// A piece of a value, as its `Serialize` implementation presents it.
pub(super) enum Part<'a> {
    /// The name of a field, or a map's key.
    Field(&'a str),
    /// A field that `skip_serializing_if` left out.
    #[cfg_attr(not(feature = "cache"), allow(dead_code))]
    Skipped(&'a str),
    /// A type or a variant by its name, with its bits if it is a scalar.
    Typed(&'static str, u128),
    Text(&'a [u8]),
    Display(fmt::Arguments<'a>),
    /// A `null` in a `Some` that is sure to be read as `None`.
    NullInSome,
}

/// Why a value cannot be stored. It never quotes the value.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Refusal(pub(super) &'static str);

type Walked<T = ()> = Result<T, Refusal>;

/// Calls `observe` with each part, and a hash of the names of the fields that lead to it.
pub(super) fn walk<T: Serialize + ?Sized>(value: &T, mut observe: impl FnMut(u64, Part)) -> Walked {
    Walk { observe: &mut observe, path: 0, depth: 0, slot: Slot::Other }.element(value)
}

struct Walk<'a, F> {
    observe: &'a mut F,
    path: u64,
    depth: u8,
    slot: Slot,
}

/// Where a value lies.
#[derive(Clone, Copy, PartialEq)]
enum Slot {
    Key,
    /// It is an `Option` in a place where no `deserialize_with` can change how it is read.
    PlainOption,
    /// It is inside such an `Option`.
    InSome,
    /// It is in a map of unknown length, which is how a struct with `flatten` is written.
    Flattened,
    Other,
}

impl<F: FnMut(u64, Part)> Walk<'_, F> {
    fn show(&mut self, part: Part) -> Walked {
        (self.observe)(self.path, part);
        Ok(())
    }

    fn null(mut self, name: &'static str) -> Walked {
        if self.slot == Slot::InSome {
            self.show(Part::NullInSome)?;
        }
        self.show(Part::Typed(name, 0))
    }

    fn open(mut self, name: &'static str, levels: u8) -> Walked<Self> {
        self.show(Part::Typed(name, 0))?;
        match self.depth + levels {
            depth @ ..=MAX_DEPTH => Ok(Self { depth, slot: Slot::Other, ..self }),
            _ => Err(Refusal("it is nested more than 100 levels deep")),
        }
    }

    fn inner(&mut self, slot: Slot) -> Walk<'_, F> {
        Walk { observe: self.observe, path: self.path, depth: self.depth, slot }
    }

    fn element<T: Serialize + ?Sized>(&mut self, value: &T) -> Walked {
        let is_plain = self.slot != Slot::Flattened
            && type_name::<T>().trim_start_matches('&').starts_with("core::option::Option<");
        value.serialize(self.inner(if is_plain { Slot::PlainOption } else { Slot::Other }))
    }

    fn key<T: Serialize + ?Sized>(&mut self, key: &T) -> Walked {
        key.serialize(self.inner(Slot::Key))
    }

    fn unnamed_field<T: Serialize + ?Sized>(&mut self, value: &T) -> Walked {
        value.serialize(self.inner(Slot::Other))
    }

    fn field<T: Serialize + ?Sized>(&mut self, name: &str, value: &T) -> Walked {
        self.show(Part::Field(name))?;
        let path = xxh3_64_with_seed(name.as_bytes(), self.path);
        value.serialize(Walk { path, ..self.inner(Slot::Other) })
    }
}

macro_rules! scalars {
    ($($method:ident($type:ty))*) => {$(
        fn $method(mut self, value: $type) -> Walked {
            self.show(Part::Typed(stringify!($type), value as u128))
        }
    )*};
}

macro_rules! floats {
    ($($method:ident($type:ty))*) => {$(
        fn $method(mut self, value: $type) -> Walked {
            if !value.is_finite() {
                return Err(Refusal("it holds NaN or an infinite number"));
            }
            self.show(Part::Typed(stringify!($type), value.to_bits().into()))
        }
    )*};
}

type Name = &'static str;

impl<F: FnMut(u64, Part)> Serializer for Walk<'_, F> {
    type Ok = ();
    type Error = Refusal;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    scalars! {
        serialize_bool(bool) serialize_char(char) serialize_i128(i128) serialize_u128(u128)
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64)
    }

    floats! { serialize_f32(f32) serialize_f64(f64) }

    fn serialize_str(mut self, text: &str) -> Walked {
        let is_key = self.slot == Slot::Key;
        self.show(if is_key { Part::Field(text) } else { Part::Text(text.as_bytes()) })
    }

    fn serialize_bytes(mut self, bytes: &[u8]) -> Walked {
        self.show(Part::Text(bytes))
    }

    fn collect_str<T: fmt::Display + ?Sized>(mut self, value: &T) -> Walked {
        self.show(Part::Display(format_args!("{value}")))
    }

    fn serialize_none(self) -> Walked {
        self.null("None")
    }

    fn serialize_unit(self) -> Walked {
        self.null("()")
    }

    fn serialize_unit_struct(self, name: Name) -> Walked {
        self.null(name)
    }

    fn serialize_some<T: Serialize + ?Sized>(mut self, value: &T) -> Walked {
        self.show(Part::Typed("Some", 0))?;
        let slot = if self.slot == Slot::PlainOption { Slot::InSome } else { self.slot };
        value.serialize(Self { slot, ..self })
    }

    fn serialize_unit_variant(mut self, _: Name, _: u32, variant: Name) -> Walked {
        self.show(Part::Typed(variant, 0))
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(mut self, name: Name, value: &T) -> Walked {
        self.show(Part::Typed(name, 0))?;
        value.serialize(self)
    }

    fn serialize_newtype_variant<T>(self, _: Name, _: u32, variant: Name, value: &T) -> Walked
    where
        T: Serialize + ?Sized,
    {
        value.serialize(self.open(variant, 1)?)
    }

    fn serialize_seq(self, _: Option<usize>) -> Walked<Self> {
        self.open("[]", 1)
    }

    fn serialize_tuple(self, _: usize) -> Walked<Self> {
        self.open("(,)", 1)
    }

    fn serialize_map(self, length: Option<usize>) -> Walked<Self> {
        Ok(Self { slot: length.map_or(Slot::Flattened, |_| Slot::Other), ..self.open("{}", 1)? })
    }

    fn serialize_tuple_struct(self, name: Name, _: usize) -> Walked<Self> {
        self.open(name, 1)
    }

    fn serialize_struct(self, name: Name, _: usize) -> Walked<Self> {
        self.open(name, 1)
    }

    fn serialize_tuple_variant(self, _: Name, _: u32, variant: Name, _: usize) -> Walked<Self> {
        self.open(variant, 2)
    }

    fn serialize_struct_variant(self, _: Name, _: u32, variant: Name, _: usize) -> Walked<Self> {
        self.open(variant, 2)
    }
}

macro_rules! compounds {
    ($($name:ident: $($method:ident($($field:ident)?) => $step:ident),+ $(, +$skip:ident)?;)*) => {$(
        impl<F: FnMut(u64, Part)> ser::$name for Walk<'_, F> {
            type Ok = ();
            type Error = Refusal;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $($field: Name,)? value: &T) -> Walked {
                self.$step($($field,)? value)
            })+

            $(fn $skip(&mut self, name: Name) -> Walked {
                self.show(Part::Skipped(name))
            })?

            fn end(self) -> Walked {
                Ok(())
            }
        }
    )*};
}

compounds! {
    SerializeSeq: serialize_element() => element;
    SerializeTuple: serialize_element() => element;
    SerializeTupleStruct: serialize_field() => unnamed_field;
    SerializeTupleVariant: serialize_field() => unnamed_field;
    SerializeMap: serialize_key() => key, serialize_value() => element;
    SerializeStruct: serialize_field(name) => field, +skip_field;
    SerializeStructVariant: serialize_field(name) => field, +skip_field;
}

impl ser::Error for Refusal {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self("its `Serialize` implementation failed")
    }
}
