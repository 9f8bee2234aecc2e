//! How a key or a value becomes bytes, and back. Java calls these serializers and deserializers.
//! A [`Topic`](crate::Topic) has one codec for its keys and one for its values.
//!
//! | Codec | Sends | Receives | Bytes |
//! |---|---|---|---|
//! | [`Raw`] | `[u8]` | `Bytes` | as they are |
//! | [`Utf8`] | `str` | `String` | as Java's `StringSerializer` writes them |
//! | [`Int16`], [`Int32`], [`Int64`] | `i16`, `i32`, `i64` | the same | as Java's `ShortSerializer`, `IntegerSerializer` and `LongSerializer` write them |
//! | `Json<T>` | `T` | `T` | JSON, with serde. It needs the feature `json` |
//! | `Avro<T>` | `T` | `T` | Avro, with serde. It needs the feature `avro` |
//! | `Protobuf<T>` | `T` | `T` | Protobuf, with prost. It needs the feature `protobuf` |
//!
//! For another format, implement [`Encode`], [`Decode`] or both. A codec never sees an absent key or a tombstone.
//!
//! ```
//! use std::net::Ipv4Addr;
//!
//! use ottla::codec::{CodecError, Decode, DecodeContext, Encode, EncodeContext};
//!
//! #[derive(Clone)]
//! struct Address;
//!
//! impl Encode for Address {
//!     type Input = Ipv4Addr;
//!
//!     async fn encode(&self, address: &Ipv4Addr, out: &mut Vec<u8>, _: &mut EncodeContext<'_>) -> Result<(), CodecError> {
//!         out.extend(address.octets());
//!         Ok(())
//!     }
//! }
//!
//! impl Decode for Address {
//!     type Output = Ipv4Addr;
//!
//!     async fn decode(&self, bytes: &[u8], _: &DecodeContext<'_>) -> Result<Ipv4Addr, CodecError> {
//!         <[u8; 4]>::try_from(bytes).map(Ipv4Addr::from).map_err(CodecError::permanent)
//!     }
//! }
//! ```

#[cfg(feature = "avro")]
mod avro;
mod context;
mod error;
#[cfg(feature = "json")]
mod json;
mod primitives;
#[cfg(feature = "protobuf")]
mod protobuf;

#[cfg(feature = "avro")]
pub use avro::Avro;
#[cfg(all(feature = "avro", feature = "schema-registry"))]
pub(crate) use avro::AvroMapping;
pub use context::{DecodeContext, EncodeContext};
pub use error::CodecError;
#[cfg(feature = "json")]
pub use json::Json;
pub use primitives::{Int16, Int32, Int64, Raw, Utf8};
#[cfg(feature = "protobuf")]
pub use protobuf::Protobuf;

/// Turns a key or a value into bytes.
///
/// Its hidden items are no part of the API, so do not implement or call them.
#[doc(alias = "Serializer")]
pub trait Encode: Send + Sync + 'static {
    /// What it encodes.
    type Input: ?Sized + Sync + 'static;

    /// Writes `input` to `out`, which is empty. Implement it as an `async fn`. The call may be cancelled.
    fn encode(
        &self,
        input: &Self::Input,
        out: &mut Vec<u8>,
        context: &mut EncodeContext<'_>,
    ) -> impl Future<Output = Result<(), CodecError>> + Send;

    /// The bytes of an input that is its own encoding, as a string is. That saves a copy, because
    /// [`encode`](Self::encode) is then not called.
    #[inline]
    fn as_bytes<'a>(&self, input: &'a Self::Input) -> Option<&'a [u8]> {
        let _ = input;
        None
    }

    // These two are no part of the API. The built-in codecs implement them, because a future costs more than
    // encoding a small record does.
    #[doc(hidden)]
    const HAS_ENCODE_NOW: bool = false;

    /// If this returns `false`, `encode` is called, and it waits or gives the reason.
    #[doc(hidden)]
    #[inline]
    fn encode_now(&self, _input: &Self::Input, _out: &mut Vec<u8>, _context: &mut EncodeContext<'_>) -> bool {
        false
    }
}

/// Turns the bytes of a key or a value into a type.
///
/// Its hidden items are no part of the API, so do not implement or call them.
#[doc(alias = "Deserializer")]
pub trait Decode: Send + Sync + 'static {
    /// What it decodes to.
    type Output: Send + 'static;

    /// Reads `bytes`. Implement it as an `async fn`. A panic counts as a [permanent](CodecError::permanent) error.
    ///
    /// It may be called more than once for a message. A call may be cancelled, or wait unpolled between two
    /// calls of `recv`, so it should hold no lock across an await.
    fn decode(
        &self,
        bytes: &[u8],
        context: &DecodeContext<'_>,
    ) -> impl Future<Output = Result<Self::Output, CodecError>> + Send;

    // These two are no part of the API. The built-in codecs implement them, because a future copies each value
    // several times.
    #[doc(hidden)]
    const HAS_DECODE_NOW: bool = false;

    /// If this returns `None`, `decode` is called, and it waits or gives the reason.
    #[doc(hidden)]
    #[inline]
    fn decode_now(&self, _bytes: &[u8], _context: &DecodeContext<'_>) -> Option<Self::Output> {
        None
    }
}

/// Implements [`Encode`]'s methods for a codec that never waits.
macro_rules! encode_without_waiting {
    (|$codec:pat_param, $input:ident, $out:ident| $encode:expr) => {
        const HAS_ENCODE_NOW: bool = true;

        async fn encode(
            &self,
            $input: &Self::Input,
            $out: &mut Vec<u8>,
            _: &mut $crate::codec::EncodeContext<'_>,
        ) -> Result<(), $crate::codec::CodecError> {
            let $codec = self;
            $encode
        }

        #[inline]
        fn encode_now(
            &self,
            $input: &Self::Input,
            $out: &mut Vec<u8>,
            _: &mut $crate::codec::EncodeContext<'_>,
        ) -> bool {
            let $codec = self;
            Result::<(), $crate::codec::CodecError>::is_ok(&$encode)
        }
    };
}
use encode_without_waiting;

/// Implements [`Decode`]'s methods for a codec that never waits.
macro_rules! decode_without_waiting {
    (|$codec:pat_param, $bytes:ident, $context:pat_param| $decode:expr) => {
        const HAS_DECODE_NOW: bool = true;

        async fn decode(
            &self,
            $bytes: &[u8],
            $context: &$crate::codec::DecodeContext<'_>,
        ) -> Result<Self::Output, $crate::codec::CodecError> {
            let $codec = self;
            $decode
        }

        #[inline]
        fn decode_now(
            &self,
            $bytes: &[u8],
            $context: &$crate::codec::DecodeContext<'_>,
        ) -> Option<Self::Output> {
            let $codec = self;
            Result::<_, $crate::codec::CodecError>::ok($decode)
        }
    };
}
use decode_without_waiting;

/// Declares a codec that has no state, for the type `T`. Deriving these traits would demand them of `T` too.
#[cfg(any(feature = "json", feature = "protobuf"))]
macro_rules! stateless_codec {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        pub struct $name<T>(std::marker::PhantomData<fn(T) -> T>);

        impl<T> $name<T> {
            /// The codec for `T`.
            pub const fn new() -> Self {
                Self(std::marker::PhantomData)
            }
        }

        impl<T> Default for $name<T> {
            fn default() -> Self {
                Self::new()
            }
        }

        impl<T> Clone for $name<T> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<T> Copy for $name<T> {}

        impl<T> std::fmt::Debug for $name<T> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                write!(f, "{}<{}>", stringify!($name), std::any::type_name::<T>())
            }
        }
    };
}
#[cfg(any(feature = "json", feature = "protobuf"))]
use stateless_codec;
