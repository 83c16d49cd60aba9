//! A pass over a value that finds what `serde_json` would write but could not read back: it
//! turns NaN into `null`, and writes deeper than it reads.

use std::fmt;

use serde::ser::{self, Serialize, Serializer};

/// `serde_json` reads 128 levels.
const MAX_DEPTH: u8 = 100;

pub(super) fn check(value: &(impl Serialize + ?Sized)) -> Result<(), &'static str> {
    value.serialize(Check { depth: 0 }).map_err(|Refusal(why)| why)
}

#[derive(Clone, Copy)]
struct Check {
    depth: u8,
}

#[derive(Debug)]
struct Refusal(&'static str);

type Checked<T = ()> = Result<T, Refusal>;

impl Check {
    fn deeper(self, levels: u8) -> Checked<Self> {
        match self.depth + levels {
            depth @ ..=MAX_DEPTH => Ok(Self { depth }),
            _ => Err(Refusal("it is nested more than 100 levels deep")),
        }
    }
}

macro_rules! accept {
    ($($method:ident($($argument:ty),*);)*) => {
        $(fn $method(self, $(_: $argument),*) -> Checked { Ok(()) })*
    };
}

macro_rules! descend {
    ($($method:ident($($argument:ty),*) $levels:literal;)*) => {
        $(fn $method(self, $(_: $argument),*) -> Checked<Self> { self.deeper($levels) })*
    };
}

impl Serializer for Check {
    type Ok = ();
    type Error = Refusal;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    accept! {
        serialize_bool(bool); serialize_char(char); serialize_str(&str); serialize_bytes(&[u8]);
        serialize_i8(i8); serialize_i16(i16); serialize_i32(i32); serialize_i64(i64);
        serialize_u8(u8); serialize_u16(u16); serialize_u32(u32); serialize_u64(u64);
        serialize_i128(i128); serialize_u128(u128);
        serialize_none(); serialize_unit(); serialize_unit_struct(&'static str);
        serialize_unit_variant(&'static str, u32, &'static str);
    }

    descend! {
        serialize_seq(Option<usize>) 1;
        serialize_map(Option<usize>) 1;
        serialize_tuple(usize) 1;
        serialize_tuple_struct(&'static str, usize) 1;
        serialize_struct(&'static str, usize) 1;
        serialize_tuple_variant(&'static str, u32, &'static str, usize) 2;
        serialize_struct_variant(&'static str, u32, &'static str, usize) 2;
    }

    fn serialize_f32(self, number: f32) -> Checked {
        self.serialize_f64(number.into())
    }

    fn serialize_f64(self, number: f64) -> Checked {
        if number.is_finite() { Ok(()) } else { Err(Refusal("it holds NaN or an infinite number")) }
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Checked {
        value.serialize(self)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        value: &T,
    ) -> Checked {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        _: &'static str,
        value: &T,
    ) -> Checked {
        value.serialize(self.deeper(1)?)
    }

    fn collect_str<T: fmt::Display + ?Sized>(self, _: &T) -> Checked {
        Ok(())
    }
}

macro_rules! compound {
    ($($name:ident: $($method:ident($($field:ty)?)),+;)*) => {$(
        impl ser::$name for Check {
            type Ok = ();
            type Error = Refusal;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $(_: $field,)? value: &T) -> Checked {
                value.serialize(*self)
            })+

            fn end(self) -> Checked {
                Ok(())
            }
        }
    )*};
}

compound! {
    SerializeSeq: serialize_element();
    SerializeTuple: serialize_element();
    SerializeTupleStruct: serialize_field();
    SerializeTupleVariant: serialize_field();
    SerializeMap: serialize_key(), serialize_value();
    SerializeStruct: serialize_field(&'static str);
    SerializeStructVariant: serialize_field(&'static str);
}

impl ser::Error for Refusal {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self("its `Serialize` implementation failed")
    }
}

impl std::error::Error for Refusal {}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}
