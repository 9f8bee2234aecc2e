//! A record for a typed topic, and how it is encoded.

use std::borrow::Borrow;
use std::cell::Cell;
use std::fmt;

use super::Topic;
use crate::codec::{CodecError, Encode, EncodeContext, Raw};
use crate::{Error, ErrorKind, Payload, Record, Result};

/// A thread keeps no larger buffer than this for its next send.
const MAX_KEPT_BYTES: usize = 64 << 10;

thread_local! {
    /// The buffers of the last key and the last value that this thread has sent.
    static KEPT_BUFFERS: [Cell<Vec<u8>>; 2] = const { [Cell::new(Vec::new()), Cell::new(Vec::new())] };
}

impl<K: Encode, V: Encode> Topic<K, V> {
    /// A record to send. Give a reference to the key and one to the value, or `None` for either. A value of `None`
    /// is a tombstone.
    #[inline]
    pub fn record<'a>(
        &'a self,
        key: impl Nullable<'a, K::Input>,
        value: impl Nullable<'a, V::Input>,
    ) -> TypedRecord<'a, K, V> {
        let context = EncodeContext::for_value(Record::new(self.name()));
        TypedRecord { topic: self, key: key.into_option(), value: value.into_option(), context }
    }
}

/// What [`Topic::record`] takes as a key or a value: a reference to a `T`, or to what borrows as one, such as a
/// `&String` for `str`; or an `Option<&T>`. Only ottla implements it.
#[diagnostic::on_unimplemented(
    message = "this topic takes `&{T}` or `None` here, and not `{Self}`",
    label = "expected `&{T}`"
)]
#[expect(private_bounds, reason = "it is sealed")]
pub trait Nullable<'a, T: ?Sized>: IntoOption<'a, T> {}

#[diagnostic::do_not_recommend]
impl<'a, T: ?Sized, B: Borrow<T> + ?Sized> Nullable<'a, T> for &'a B {}

impl<'a, T: ?Sized> Nullable<'a, T> for Option<&'a T> {}

trait IntoOption<'a, T: ?Sized> {
    fn into_option(self) -> Option<&'a T>;
}

impl<'a, T: ?Sized, B: Borrow<T> + ?Sized> IntoOption<'a, T> for &'a B {
    #[inline]
    fn into_option(self) -> Option<&'a T> {
        Some(B::borrow(self))
    }
}

impl<'a, T: ?Sized> IntoOption<'a, T> for Option<&'a T> {
    #[inline]
    fn into_option(self) -> Self {
        self
    }
}

/// A record from [`Topic::record`]. A producer or a transaction encodes it as part of `send`.
#[must_use]
pub struct TypedRecord<'a, K: Encode, V: Encode> {
    topic: &'a Topic<K, V>,
    key: Option<&'a K::Input>,
    value: Option<&'a V::Input>,
    /// Holds the record that is being made.
    context: EncodeContext<'a>,
}

impl<'a, K: Encode, V: Encode> TypedRecord<'a, K, V> {
    /// See [`Record::with_header`].
    pub fn with_header(self, name: impl Into<Payload<'a>>, value: impl Into<Payload<'a>>) -> Self {
        self.map(|record| record.with_header(name, value))
    }

    /// See [`Record::with_partition`].
    pub fn with_partition(self, partition: u32) -> Self {
        self.map(|record| record.with_partition(partition))
    }

    /// See [`Record::with_timestamp`].
    pub fn with_timestamp(self, millis: i64) -> Self {
        self.map(|record| record.with_timestamp(millis))
    }

    /// See [`Record::with_tag`].
    pub fn with_tag(self, tag: u64) -> Self {
        self.map(|record| record.with_tag(tag))
    }

    /// Encodes it now, as for [`Output::push`](crate::Output::push) or [`Message::new`](crate::Message::new).
    /// It fails with [`ErrorKind::Encode`].
    pub async fn encode(mut self) -> Result<Record<'a>> {
        self.encode_into(|_| Vec::new()).await?;
        Ok(self.context.record)
    }

    #[inline]
    fn map(mut self, change: impl FnOnce(Record<'a>) -> Record<'a>) -> Self {
        self.context.record = change(self.context.record);
        self
    }

    #[inline]
    pub(crate) fn topic(&self) -> &'a str {
        self.topic.name()
    }

    /// Encodes into this thread's kept buffers, so that a send allocates nothing.
    #[inline]
    pub(crate) fn encode_for_send(&mut self) -> impl Future<Output = Result<()>> {
        self.encode_into(take_kept_buffer)
    }

    /// Does the same without a future, if the codecs can. Returns whether they could.
    #[inline]
    pub(crate) fn encode_for_send_now(&mut self) -> bool {
        let (topic, context) = (self.topic, &mut self.context);
        if !(K::HAS_ENCODE_NOW && V::HAS_ENCODE_NOW && topic.partitioner.is_none()) {
            return false;
        }
        self.key.is_none_or(|key| encode_part_now(&topic.key, key, context, true))
            && self.value.is_none_or(|value| encode_part_now(&topic.value, value, context, false))
    }

    /// `buffer` gives an empty buffer, for the key at index 0 or the value at index 1.
    #[inline]
    async fn encode_into(&mut self, buffer: impl Fn(usize) -> Vec<u8>) -> Result<()> {
        let (topic, context) = (self.topic, &mut self.context);
        if let Some(key) = self.key {
            context.is_key = true;
            context.record.key = Some(encode_part(&topic.key, key, context, || buffer(0)).await?);
            if let Some(partitioner) = &topic.partitioner {
                context.record.partitioner = partitioner.clone().for_key(key);
            }
        }
        if let Some(value) = self.value {
            context.is_key = false;
            context.record.value = Some(encode_part(&topic.value, value, context, || buffer(1)).await?);
        }
        Ok(())
    }
}

#[inline]
fn take_kept_buffer(index: usize) -> Vec<u8> {
    KEPT_BUFFERS.try_with(|kept| kept[index].take()).unwrap_or_default()
}

#[inline]
fn encode_part_now<'a, C: Encode>(
    codec: &C,
    input: &'a C::Input,
    context: &mut EncodeContext<'a>,
    is_key: bool,
) -> bool {
    context.is_key = is_key;
    let payload = match codec.as_bytes(input) {
        Some(bytes) => bytes.into(),
        None => {
            let mut out = take_kept_buffer(usize::from(!is_key));
            if !codec.encode_now(input, &mut out, context) {
                return false;
            }
            out.into()
        }
    };
    *(if is_key { &mut context.record.key } else { &mut context.record.value }) = Some(payload);
    true
}

#[inline]
async fn encode_part<'a, C: Encode>(
    codec: &C,
    input: &'a C::Input,
    context: &mut EncodeContext<'a>,
    buffer: impl FnOnce() -> Vec<u8>,
) -> Result<Payload<'a>> {
    if let Some(bytes) = codec.as_bytes(input) {
        return Ok(bytes.into());
    }
    let mut out = buffer();
    match codec.encode(input, &mut out, context).await {
        Ok(()) => Ok(out.into()),
        Err(error) => {
            let part = if context.is_key { "the key of a record" } else { "the value of a record" };
            Err(encode_error(part, context.topic(), error))
        }
    }
}

#[cold]
pub(crate) fn encode_error(what: &str, topic: &str, cause: CodecError) -> Error {
    cause.into_error(ErrorKind::Encode, format!("cannot encode {what} for topic {topic:?}"))
}

impl<K: Encode, V: Encode> fmt::Debug for TypedRecord<'_, K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TypedRecord").field("topic", &self.topic()).finish_non_exhaustive()
    }
}

/// What `send` takes: a [`Record`], a reference to one, or a [`TypedRecord`]. Only ottla implements it, and its
/// hidden items are no part of the API.
//
// `send` names the two codecs with `Key = impl Encode`, so that its future holds them and not a projection of this
// trait. rustc cannot prove such a projection `Send` inside a task, where the lifetime `'a` has been erased.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a record",
    label = "expected a `Record`, or the result of `Topic::record`"
)]
#[expect(private_bounds, reason = "it is sealed")]
pub trait IntoRecord<'a>: Sealed<'a> {
    /// The codec of the key.
    type Key: Encode;
    /// The codec of the value.
    type Value: Encode;

    /// `Some` if it must be encoded before [`as_record`](Self::as_record) is of use.
    #[doc(hidden)]
    fn as_typed(&mut self) -> Option<&mut TypedRecord<'a, Self::Key, Self::Value>>;

    #[doc(hidden)]
    fn as_record(&self) -> &Record<'a>;

    /// Called once the record has been copied into a batch.
    #[doc(hidden)]
    #[inline]
    fn keep_buffers(&mut self) {}
}

trait Sealed<'a> {}

impl<'a, R: Borrow<Record<'a>>> Sealed<'a> for R {}

impl<'a, K: Encode, V: Encode> Sealed<'a> for TypedRecord<'a, K, V> {}

#[diagnostic::do_not_recommend]
impl<'a, R: Borrow<Record<'a>>> IntoRecord<'a> for R {
    type Key = Raw;
    type Value = Raw;

    #[inline]
    fn as_typed(&mut self) -> Option<&mut TypedRecord<'a, Raw, Raw>> {
        None
    }

    #[inline]
    fn as_record(&self) -> &Record<'a> {
        R::borrow(self)
    }
}

impl<'a, K: Encode, V: Encode> IntoRecord<'a> for TypedRecord<'a, K, V> {
    type Key = K;
    type Value = V;

    #[inline]
    fn as_typed(&mut self) -> Option<&mut Self> {
        Some(self)
    }

    #[inline]
    fn as_record(&self) -> &Record<'a> {
        &self.context.record
    }

    #[inline]
    fn keep_buffers(&mut self) {
        let record = &mut self.context.record;
        for (index, part) in [&mut record.key, &mut record.value].into_iter().enumerate() {
            if let Some(buffer) = part.as_mut().and_then(Payload::buffer_mut)
                && buffer.capacity() <= MAX_KEPT_BYTES
            {
                buffer.clear();
                let _ = KEPT_BUFFERS.try_with(|kept| kept[index].set(std::mem::take(buffer)));
            }
        }
    }
}
