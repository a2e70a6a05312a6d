//! serde_json writes NaN and the infinities as `null`, which reads back as an error or as `None`.
//! This adapter passes everything else through and refuses those.

use serde::ser::{self, Error, Serialize, Serializer};

/// Wraps a value, a serializer, or a serializer's compound state.
pub(super) struct Finite<T>(pub(super) T);

impl<T: Serialize + ?Sized> Serialize for Finite<&T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(Finite(serializer))
    }
}

type Name = &'static str;

macro_rules! plain {
    ($($method:ident($($arg:ident: $ty:ty),*);)*) => {$(
        fn $method(self, $($arg: $ty),*) -> Result<S::Ok, S::Error> {
            self.0.$method($($arg),*)
        }
    )*};
}

macro_rules! float {
    ($($method:ident($ty:ty);)*) => {$(
        fn $method(self, v: $ty) -> Result<S::Ok, S::Error> {
            if !v.is_finite() {
                return Err(Error::custom(format_args!("JSON cannot hold the float {v}")));
            }
            self.0.$method(v)
        }
    )*};
}

macro_rules! wrapper {
    ($($method:ident($($arg:ident: $ty:ty),*);)*) => {$(
        fn $method<T: Serialize + ?Sized>(self, $($arg: $ty,)* v: &T) -> Result<S::Ok, S::Error> {
            self.0.$method($($arg,)* &Finite(v))
        }
    )*};
}

macro_rules! open {
    ($($method:ident($($arg:ident: $ty:ty),*) -> $state:ident;)*) => {$(
        type $state = Finite<S::$state>;

        fn $method(self, $($arg: $ty),*) -> Result<Self::$state, S::Error> {
            self.0.$method($($arg),*).map(Finite)
        }
    )*};
}

impl<S: Serializer> Serializer for Finite<S> {
    type Ok = S::Ok;
    type Error = S::Error;

    plain! {
        serialize_bool(v: bool); serialize_char(v: char); serialize_str(v: &str);
        serialize_i8(v: i8); serialize_i16(v: i16); serialize_i32(v: i32);
        serialize_i64(v: i64); serialize_i128(v: i128);
        serialize_u8(v: u8); serialize_u16(v: u16); serialize_u32(v: u32);
        serialize_u64(v: u64); serialize_u128(v: u128);
        serialize_bytes(v: &[u8]); serialize_none(); serialize_unit();
        serialize_unit_struct(name: Name);
        serialize_unit_variant(name: Name, index: u32, variant: Name);
    }
    float! { serialize_f32(f32); serialize_f64(f64); }
    wrapper! {
        serialize_some();
        serialize_newtype_struct(name: Name);
        serialize_newtype_variant(name: Name, index: u32, variant: Name);
    }
    open! {
        serialize_seq(len: Option<usize>) -> SerializeSeq;
        serialize_map(len: Option<usize>) -> SerializeMap;
        serialize_tuple(len: usize) -> SerializeTuple;
        serialize_struct(name: Name, len: usize) -> SerializeStruct;
        serialize_tuple_struct(name: Name, len: usize) -> SerializeTupleStruct;
        serialize_tuple_variant(name: Name, index: u32, variant: Name, len: usize) -> SerializeTupleVariant;
        serialize_struct_variant(name: Name, index: u32, variant: Name, len: usize) -> SerializeStructVariant;
    }
}

macro_rules! compound {
    ($($state:ident { $($method:ident($($key:ident)?)),* })*) => {$(
        impl<S: ser::$state> ser::$state for Finite<S> {
            type Ok = S::Ok;
            type Error = S::Error;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $($key: Name,)? v: &T) -> Result<(), S::Error> {
                self.0.$method($($key,)? &Finite(v))
            })*

            fn end(self) -> Result<S::Ok, S::Error> {
                self.0.end()
            }
        }
    )*};
}

compound! {
    SerializeSeq { serialize_element() }
    SerializeMap { serialize_key(), serialize_value() }
    SerializeTuple { serialize_element() }
    SerializeStruct { serialize_field(key) }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeStructVariant { serialize_field(key) }
}
