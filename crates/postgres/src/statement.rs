//! SQL with parameters that know their PostgreSQL types.
//!
//! Asking the server for the types takes a named prepared statement, which is session state.

use std::borrow::Cow;

use jiff::Timestamp;
use tokio_postgres::types::{ToSql, Type};
use uuid::Uuid;

pub(crate) type Parameters<'a> = [&'a dyn Parameter];

pub(crate) type Statement<'a> = (&'a str, &'a Parameters<'a>);

pub(crate) trait Parameter: Send + Sync {
    fn typed(&self) -> (&(dyn ToSql + Sync), Type);
}

/// A Rust type that is always sent as the same PostgreSQL type.
pub(crate) trait Typed {
    const TYPE: Type;
    /// The type of an array of it.
    const ARRAY: Type;
}

impl<T: Typed + ToSql + Send + Sync> Parameter for T {
    fn typed(&self) -> (&(dyn ToSql + Sync), Type) {
        (self, T::TYPE)
    }
}

macro_rules! typed {
    ($($(for<$item:ident>)? [$rust:ty] => $one:expr, $array:expr;)*) => {$(
        impl$(<$item: Typed>)? Typed for $rust {
            const TYPE: Type = $one;
            const ARRAY: Type = $array;
        }
    )*};
}

typed! {
    [bool] => Type::BOOL, Type::BOOL_ARRAY;
    [i32] => Type::INT4, Type::INT4_ARRAY;
    [i64] => Type::INT8, Type::INT8_ARRAY;
    [f64] => Type::FLOAT8, Type::FLOAT8_ARRAY;
    [&str] => Type::TEXT, Type::TEXT_ARRAY;
    [String] => Type::TEXT, Type::TEXT_ARRAY;
    [Cow<'_, str>] => Type::TEXT, Type::TEXT_ARRAY;
    [Vec<u8>] => Type::BYTEA, Type::BYTEA_ARRAY;
    [Uuid] => Type::UUID, Type::UUID_ARRAY;
    [Timestamp] => Type::TIMESTAMPTZ, Type::TIMESTAMPTZ_ARRAY;
    for<T> [&T] => T::TYPE, T::ARRAY;
    for<T> [Option<T>] => T::TYPE, T::ARRAY;
    for<T> [Vec<T>] => T::ARRAY, T::ARRAY;
    for<T> [&[T]] => T::ARRAY, T::ARRAY;
}
