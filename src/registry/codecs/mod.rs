//! The codecs. `Framer` does what all formats share, and a `Format` prepares one schema for reading or writing.

/// The methods and the traits that all the codecs have. Each holds a `Framer` in its field `framer`.
macro_rules! framed_codec {
    ($name:ident $(<$type:ident>)?) => {
        impl$(<$type>)? $name$(<$type>)? {
            /// How to name the subject. The default is the registry client's, which is
            /// [`Topic`](crate::registry::SubjectStrategy::Topic) unless its properties say otherwise.
            #[must_use]
            pub fn subject_strategy(mut self, strategy: crate::registry::SubjectStrategy) -> Self {
                self.framer.configure(|options| options.strategy = strategy);
                self
            }

            /// Writes with this subject, whatever the strategy.
            #[must_use]
            pub fn subject(mut self, subject: impl Into<String>) -> Self {
                let subject = subject.into();
                self.framer.configure(|options| options.subject = Some(subject.clone()));
                self
            }

            /// Whether to register the codec's schema, to use the subject's latest, or to pin one.
            #[must_use]
            pub fn schema_choice(mut self, choice: crate::registry::SchemaChoice) -> Self {
                self.framer.configure(|options| options.choice = choice);
                self
            }

            /// Whether a record names its schema in the payload or in a header.
            #[must_use]
            pub fn id_placement(mut self, placement: crate::registry::IdPlacement) -> Self {
                self.framer.configure(|options| options.placement = placement);
                self
            }

            /// Does now what the first send of a value to `topic` would do: it registers or fetches the schema.
            /// So a program can fail at its start, and `try_send` need not wait.
            pub async fn prepare_values(&self, topic: &str) -> crate::Result<()> {
                self.framer.target(topic, false).await.map(drop)
            }

            /// Like [`prepare_values`](Self::prepare_values), for keys.
            pub async fn prepare_keys(&self, topic: &str) -> crate::Result<()> {
                self.framer.target(topic, true).await.map(drop)
            }
        }

        /// The clones share their cache.
        impl$(<$type>)? Clone for $name$(<$type>)? {
            fn clone(&self) -> Self {
                Self { framer: self.framer.clone(), $(_type: std::marker::PhantomData::<fn($type) -> $type>)? }
            }
        }

        impl$(<$type>)? std::fmt::Debug for $name$(<$type>)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name)).field("registry", &self.framer.registry).finish_non_exhaustive()
            }
        }
    };
}

/// Implements `Encode`'s methods with the codec's own method `write`.
macro_rules! encode_framed {
    () => {
        const HAS_ENCODE_NOW: bool = true;

        fn encode(
            &self,
            input: &Self::Input,
            out: &mut Vec<u8>,
            context: &mut crate::codec::EncodeContext<'_>,
        ) -> impl Future<Output = Result<(), crate::codec::CodecError>> + Send {
            self.framer.encode(out, context, move |writer, out| self.write(writer, input, out))
        }

        #[inline]
        fn encode_now(
            &self,
            input: &Self::Input,
            out: &mut Vec<u8>,
            context: &mut crate::codec::EncodeContext<'_>,
        ) -> bool {
            self.framer.encode_now(out, context, |writer, out| self.write(writer, input, out))
        }
    };
}

/// Implements `Decode`'s methods with the codec's own method `read`.
macro_rules! decode_framed {
    () => {
        const HAS_DECODE_NOW: bool = true;

        fn decode(
            &self,
            bytes: &[u8],
            context: &crate::codec::DecodeContext<'_>,
        ) -> impl Future<Output = Result<Self::Output, crate::codec::CodecError>> + Send {
            self.framer.decode(bytes, context, |reader, frame| self.read(reader, frame))
        }

        #[inline]
        fn decode_now(
            &self,
            bytes: &[u8],
            context: &crate::codec::DecodeContext<'_>,
        ) -> Option<Self::Output> {
            self.framer.decode_now(bytes, context, |reader, frame| self.read(reader, frame))
        }
    };
}

mod any;
#[cfg(feature = "avro")]
mod avro;
mod framer;
mod json;
#[cfg(feature = "protobuf")]
mod protobuf;

pub use any::AnySchema;
#[cfg(feature = "avro")]
pub use avro::Avro;
pub use json::Json;
#[cfg(feature = "protobuf")]
pub use protobuf::Protobuf;
