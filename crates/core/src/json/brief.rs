//! Deserialises so that an error never quotes more than the ends of a string.
//!
//! serde_json writes out the whole of a string that does not fit, with up to six bytes for each that
//! it cannot print. [`Brief`] stands between it and the type, and gives the type an error of ours.

use alloc::string::{String, ToString};
use core::fmt::{self, Display};
use core::marker::PhantomData;

use serde::Deserialize;
use serde::de::value::{MapAccessDeserializer, StrDeserializer};
use serde::de::{
    self, DeserializeSeed, Deserializer, Error, Expected, MapAccess, SeqAccess, Unexpected, Visitor,
};
use serde_json::value::RawValue;

use crate::text::abridged;

/// Wraps a deserialiser, and each thing that this passes on, so that it reaches every value.
/// The type's errors are of the type `F`.
pub(crate) struct Brief<T, F = Fault>(T, PhantomData<F>);

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Fault(String);

/// Gives its visitor an enum, which is a string or an object with one member.
struct Variant<V>(V);

/// Whether an error could be much longer than `text`. A microcontroller cannot hold such text.
pub(crate) fn could_swell(text: &[u8]) -> bool {
    const HARMLESS: usize = 16 * 1024;
    !cfg!(target_os = "none")
        && text.len() > HARMLESS
        && (!text.is_ascii() || memchr::memchr(0x7F, text).is_some())
        && text.iter().filter(|&&byte| byte >= 0x7F).count() > HARMLESS
}

impl Error for Fault {
    fn custom<T: Display>(message: T) -> Self {
        Self(abridged(&message.to_string()))
    }

    fn invalid_type(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        briefly(found, |found| de::value::Error::invalid_type(found, expected))
    }

    fn invalid_value(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        briefly(found, |found| de::value::Error::invalid_value(found, expected))
    }
}

fn briefly(found: Unexpected<'_>, word: impl Fn(Unexpected<'_>) -> de::value::Error) -> Fault {
    Fault::custom(match found {
        Unexpected::Str(text) => word(Unexpected::Str(&abridged(text))),
        other => word(other),
    })
}

impl<T, F> Brief<T, F> {
    pub(crate) fn new(inner: T) -> Self {
        Self(inner, PhantomData)
    }
}

/// serde_json takes a string for each of these without a complaint of its own.
macro_rules! pass_on {
    ($($method:ident($($name:ident)?))*) => {$(
        fn $method<V: Visitor<'de>>(self, $($name: &'static str,)? visitor: V) -> Result<V::Value, F> {
            self.0.$method($($name,)? Brief::<_, F>::new(visitor)).map_err(F::custom)
        }
    )*};
}

/// A number is read by its own method, since serde_json may give any other visitor a map for it.
macro_rules! numbers {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, F> {
            let value = <&RawValue>::deserialize(self.0).map_err(F::custom)?;
            if value.get().starts_with('"') {
                return Err(F::invalid_type(Unexpected::Other("string"), &visitor));
            }
            value.$method(visitor).map_err(F::custom)
        }
    )*};
}

impl<'de, D: Deserializer<'de>, F: Error> Deserializer<'de> for Brief<D, F> {
    type Error = F;

    serde::forward_to_deserialize_any!(bool unit unit_struct seq tuple tuple_struct map struct);

    pass_on! {
        deserialize_any() deserialize_ignored_any() deserialize_option() deserialize_newtype_struct(name)
        deserialize_char() deserialize_str() deserialize_string() deserialize_identifier()
        deserialize_bytes() deserialize_byte_buf()
    }

    numbers! {
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128
        deserialize_f32 deserialize_f64
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, F> {
        self.deserialize_any(Variant(visitor))
    }
}

macro_rules! visit {
    ($($method:ident($($value:ident: $type:ty)?))*) => {$(
        fn $method<E: Error>(self, $($value: $type)?) -> Result<V::Value, E> {
            self.0.$method::<F>($($value)?).map_err(E::custom)
        }
    )*};
}

impl<'de, V: Visitor<'de>, F: Error> Visitor<'de> for Brief<V, F> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.expecting(f)
    }

    visit! {
        visit_unit() visit_none() visit_bool(it: bool) visit_i64(it: i64) visit_u64(it: u64)
        visit_f64(it: f64) visit_str(it: &str) visit_borrowed_str(it: &'de str)
        visit_bytes(it: &[u8]) visit_borrowed_bytes(it: &'de [u8])
    }

    fn visit_some<D: Deserializer<'de>>(self, value: D) -> Result<V::Value, D::Error> {
        self.0.visit_some(Brief::<_, F>::new(value)).map_err(Error::custom)
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, value: D) -> Result<V::Value, D::Error> {
        self.0.visit_newtype_struct(Brief::<_, F>::new(value)).map_err(Error::custom)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<V::Value, A::Error> {
        self.0.visit_seq(Brief::<_, F>::new(items)).map_err(Error::custom)
    }

    fn visit_map<A: MapAccess<'de>>(self, members: A) -> Result<V::Value, A::Error> {
        self.0.visit_map(Brief::<_, F>::new(members)).map_err(Error::custom)
    }
}

impl<'de, S: DeserializeSeed<'de>, F: Error> DeserializeSeed<'de> for Brief<S, F> {
    type Value = S::Value;

    fn deserialize<D: Deserializer<'de>>(self, value: D) -> Result<S::Value, D::Error> {
        self.0.deserialize(Brief::<_, F>::new(value)).map_err(Error::custom)
    }
}

impl<'de, A: SeqAccess<'de>, F: Error> SeqAccess<'de> for Brief<A, F> {
    type Error = F;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, F> {
        self.0.next_element_seed(Brief::<_, F>::new(seed)).map_err(F::custom)
    }
}

impl<'de, A: MapAccess<'de>, F: Error> MapAccess<'de> for Brief<A, F> {
    type Error = F;

    /// A key is left to serde_json, which alone reads a number from it, and quotes it as it is.
    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, F> {
        self.0.next_key_seed(seed).map_err(F::custom)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, F> {
        self.0.next_value_seed(Brief::<_, F>::new(seed)).map_err(F::custom)
    }
}

impl<'de, V: Visitor<'de>> Visitor<'de> for Variant<V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.expecting(f)
    }

    fn visit_str<E: Error>(self, name: &str) -> Result<V::Value, E> {
        self.0.visit_enum(StrDeserializer::new(name))
    }

    fn visit_map<A: MapAccess<'de>>(self, members: A) -> Result<V::Value, A::Error> {
        self.0.visit_enum(MapAccessDeserializer::new(members))
    }
}
