//! The macro that turns a message's schema into a struct and its codec.

/// Declares structs of the protocol.
///
/// `name: Type [3..] = -1` is a field that is on the wire from version 3, and is -1 otherwise.
/// Tagged fields are skipped.
macro_rules! schema {
    ($(
        $(#[$meta:meta])*
        struct $name:ident {
            $($field:ident: $type:ty $([$versions:expr])? $(= $default:expr)?,)*
        }
    )*) => {$(
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq)]
        pub(crate) struct $name {
            $(pub(crate) $field: $type,)*
        }

        #[allow(clippy::derivable_impls)]
        impl Default for $name {
            fn default() -> Self {
                Self { $($field: $crate::wire::schema::schema!(@default $($default)?),)* }
            }
        }

        impl $crate::wire::Wire for $name {
            fn write(&self, out: &mut $crate::wire::Writer) {
                $(if $crate::wire::schema::schema!(@present out $($versions)?) {
                    $crate::wire::Wire::write(&self.$field, out);
                })*
                out.write_no_tags();
            }

            fn read(input: &mut $crate::wire::Reader) -> Result<Self, $crate::wire::Malformed> {
                let value = Self {
                    $($field: if $crate::wire::schema::schema!(@present input $($versions)?) {
                        input.read()?
                    } else {
                        $crate::wire::schema::schema!(@default $($default)?)
                    },)*
                };
                input.skip_tags()?;
                Ok(value)
            }
        }
    )*};
    (@default) => { Default::default() };
    (@default $value:expr) => { $value };
    (@present $io:ident) => { true };
    (@present $io:ident $versions:expr) => { ($versions).contains(&$io.version) };
}

pub(super) use schema;
