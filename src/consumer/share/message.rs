//! One message that a share consumer has delivered.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use super::acknowledgement::{Acknowledgement, Held};
use super::acquisition::{AckType, Acquisition};
use crate::Message;

/// The lock on one message of a share group, and the right to acknowledge it from any task. Dropping it releases
/// the message.
#[must_use = "a message that is dropped is released, and delivered again"]
pub struct ShareAck(Option<Held>);

impl ShareAck {
    #[inline]
    pub(super) fn new(acquisition: Arc<Acquisition>, offset: i64) -> Self {
        Self(Some(Held { acquisition, offsets: offset..offset + 1 }))
    }

    /// The message is done, and is not delivered again.
    #[doc(alias("ack", "acknowledge"))]
    #[inline]
    pub fn accept(mut self) -> Acknowledgement {
        self.acknowledge(AckType::Accept)
    }

    /// The message is delivered again, to any member. In its [last delivery](Message::is_last_delivery) the broker
    /// drops it instead, and you get [`Event::Skipped`](crate::Event::Skipped).
    #[doc(alias = "nack")]
    pub fn release(mut self) -> Acknowledgement {
        self.acknowledge(AckType::Release)
    }

    /// The message cannot be handled, and is not delivered again.
    pub fn reject(mut self) -> Acknowledgement {
        self.acknowledge(AckType::Reject)
    }

    /// Starts the message's lock again (KIP-1222). A lock lasts 30 s by default.
    pub fn renew(&self) -> Acknowledgement {
        if let Some(held) = &self.0 {
            held.acquisition.renew(&held.offsets);
        }
        Acknowledgement::of_one(self.0.clone(), true)
    }

    pub(super) fn has_lock(&self) -> bool {
        self.0.as_ref().is_some_and(|held| held.acquisition.has_lock(&held.offsets))
    }

    #[inline]
    pub(super) fn acknowledge(&mut self, kind: AckType) -> Acknowledgement {
        if let Some(held) = &self.0 {
            held.acquisition.acknowledge(&held.offsets, kind);
        }
        Acknowledgement::of_one(self.0.take(), false)
    }
}

impl Drop for ShareAck {
    #[inline]
    fn drop(&mut self) {
        self.acknowledge(AckType::Release);
    }
}

impl fmt::Debug for ShareAck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ShareAck").finish_non_exhaustive()
    }
}

/// A [`Message`] of a share group, with its [`ShareAck`]. Dropping it releases the message. From a typed consumer,
/// the message is a [`MaybeDecoded`](crate::MaybeDecoded).
#[derive(Debug)]
#[must_use = "a message that is dropped is released, and delivered again"]
pub struct ShareMessage<T = Message> {
    pub(super) message: T,
    pub(super) ack: ShareAck,
}

impl<T> ShareMessage<T> {
    /// See [`ShareAck::accept`].
    #[inline]
    pub fn accept(self) -> Acknowledgement {
        self.ack.accept()
    }

    /// See [`ShareAck::release`].
    pub fn release(self) -> Acknowledgement {
        self.ack.release()
    }

    /// See [`ShareAck::reject`].
    pub fn reject(self) -> Acknowledgement {
        self.ack.reject()
    }

    /// See [`ShareAck::renew`].
    pub fn renew(&self) -> Acknowledgement {
        self.ack.renew()
    }

    /// Takes the two apart, so that each can go its own way.
    #[inline]
    pub fn into_parts(self) -> (T, ShareAck) {
        (self.message, self.ack)
    }
}

impl<T> Deref for ShareMessage<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.message
    }
}
