//! Finds a [`Durable`] type's codec when only a `dyn Any` or a stored name is at hand.

use std::any::{Any, TypeId, type_name};
use std::sync::Arc;

use hashbrown::HashMap;

use super::transit::{Answerer, Written, receiving, writing_refs};
use crate::api::ActorSystem;
use crate::codec::{Codec, Copier, Decode, Durable, DurableError, Encode, Encoded};
use crate::path::ActorPath;
use crate::refs::AnyRef;
use crate::tree::{Cell, CellRef, Forwarder, System};

/// The [`Durable`] types that a system knows.
///
/// ```
/// # use quillon_core::{Durable, Registry};
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Ping(u32);
/// impl Durable for Ping { const NAME: &'static str = "demo.Ping"; }
///
/// let mut registry = Registry::new();
/// registry.register::<Ping>()?;
/// let stored = registry.by_name("demo.Ping").unwrap().encode(&Ping(7), 1024)?;
/// assert_eq!(registry.decode(&stored)?.downcast_ref::<Ping>().unwrap().0, 7);
/// # Ok::<(), quillon_core::DurableError>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Registry {
    by_type: HashMap<TypeId, DurableType>,
    by_name: HashMap<&'static str, DurableType>,
}

impl Registry {
    /// A registry with no types.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds `T`. Adding a type twice is harmless; two types with one name are an error.
    pub fn register<T: Durable>(&mut self) -> Result<(), DurableError> {
        if let Some(cause) = T::CODEC.unusable() {
            return Err(DurableError::Encode {
                name: T::NAME,
                cause: cause.into(),
            });
        }
        let new = DurableType::of::<T>();
        let known = self.by_name.entry(T::NAME).or_insert(new);
        if known.id != new.id {
            let (first, second) = (known.type_name, new.type_name);
            return Err(DurableError::DuplicateName {
                name: T::NAME,
                first,
                second,
            });
        }
        self.by_type.insert(new.id, new);
        Ok(())
    }

    /// The registered type with this id.
    pub fn by_type(&self, id: TypeId) -> Option<&DurableType> {
        self.by_type.get(&id)
    }

    /// The registered type with this [`Durable::NAME`].
    pub fn by_name(&self, name: &str) -> Option<&DurableType> {
        self.by_name.get(name)
    }

    /// Decodes a stored value as the type that bears its name.
    pub fn decode(&self, encoded: &Encoded) -> Result<Box<dyn Any + Send>, DurableError> {
        match self.by_name(&encoded.name) {
            Some(known) => known.decode(encoded),
            None => Err(DurableError::UnknownName {
                name: encoded.name.to_string(),
            }),
        }
    }
}

/// One [`Durable`] type, erased. A panic in its serde code comes back as an error.
#[derive(Clone, Copy, Debug)]
pub struct DurableType {
    id: TypeId,
    type_name: &'static str,
    name: &'static str,
    version: u32,
    codec: Codec,
    encode: Encode,
    decode: Decode,
    forwarding: fn(&System, &ActorPath, Arc<dyn Forwarder>) -> CellRef,
}

impl DurableType {
    /// Erases `T`.
    pub fn of<T: Durable>() -> Self {
        Self {
            id: TypeId::of::<T>(),
            type_name: type_name::<T>(),
            name: T::NAME,
            version: T::VERSION,
            codec: T::CODEC,
            encode: |value, codec, limit, buffer| match value.downcast_ref::<T>() {
                Some(value) => writing_refs(|| Encoded::write(value, codec, limit, buffer)),
                None => Err(DurableError::Encode {
                    name: T::NAME,
                    cause: "the value is of another type".into(),
                }),
            },
            decode: |encoded| Ok(Box::new(encoded.decode::<T>()?)),
            forwarding: |system, path, to| Cell::<T>::forwarding(system, path, to),
        }
    }

    /// The Rust type's id.
    pub fn id(&self) -> TypeId {
        self.id
    }

    /// The Rust type's name, for people to read.
    pub fn type_name(&self) -> &'static str {
        self.type_name
    }

    /// Its [`Durable::NAME`].
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Its [`Durable::VERSION`].
    pub fn version(&self) -> u32 {
        self.version
    }

    /// Encodes a value of this type with its own codec, in at most `limit` bytes.
    pub fn encode(&self, value: &dyn Any, limit: usize) -> Result<Encoded, DurableError> {
        (self.encode)(value, self.codec, limit, Vec::new())
    }

    /// Like [`encode`](Self::encode), but as JSON whatever the type's codec.
    pub fn encode_json(&self, value: &dyn Any, limit: usize) -> Result<Encoded, DurableError> {
        (self.encode)(value, Codec::Json, limit, Vec::new())
    }

    /// Decodes a stored value of this type, upgrading an older version.
    pub fn decode(&self, encoded: &Encoded) -> Result<Box<dyn Any + Send>, DurableError> {
        (self.decode)(encoded)
    }
}

/// Copies messages of type `kind` that encode to at most `limit` bytes.
pub fn copier(kind: &DurableType, limit: usize) -> Copier {
    Copier {
        encode: kind.encode,
        decode: kind.decode,
        codec: kind.codec,
        limit,
    }
}

/// A ref at `path`, for messages of type `kind`, that gives them to `forwarder`.
pub fn remote_ref(
    system: &ActorSystem,
    path: &ActorPath,
    kind: &DurableType,
    forwarder: Arc<dyn Forwarder>,
) -> AnyRef {
    AnyRef((kind.forwarding)(&system.0, path, forwarder))
}

impl Written {
    /// Writes a message of type `kind`, in at most `limit` bytes, over `buffer`.
    pub fn message(
        kind: &DurableType,
        message: &dyn Any,
        limit: usize,
        buffer: Vec<u8>,
    ) -> Result<Self, DurableError> {
        Self::by(|| {
            (kind.encode)(message, kind.codec, limit, buffer).map(|it| (it.codec, it.bytes))
        })
    }

    /// Reads a message that another node wrote, with the other end of each `Reply` in it.
    pub fn read(
        system: &ActorSystem,
        kind: &DurableType,
        encoded: &Encoded,
    ) -> Result<(Box<dyn Any + Send>, Vec<Answerer>), DurableError> {
        let (message, answerers) = receiving(system, || kind.decode(encoded));
        Ok((message?, answerers))
    }
}
