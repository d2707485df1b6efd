//! The header fields that the transport reads.

macro_rules! headers {
    ($($variant:ident = $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Header {
            $($variant,)*
        }

        impl Header {
            pub(super) const COUNT: usize = [$($name),*].len();

            pub(super) fn parse(name: &[u8]) -> Option<Self> {
                $(if is_named(name, $name) {
                    return Some(Self::$variant);
                })*
                let start = name.get(..Self::Param.name().len())?;
                is_named(start, Self::Param.name()).then_some(Self::Param)
            }

            /// The name as our messages spell it.
            pub(crate) fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

headers! {
    Accept = "Accept",
    Authorization = "Authorization",
    Connection = "Connection",
    ContentEncoding = "Content-Encoding",
    ContentLength = "Content-Length",
    ContentType = "Content-Type",
    Expect = "Expect",
    Host = "Host",
    LastEventId = "Last-Event-ID",
    Method = "Mcp-Method",
    Name = "Mcp-Name",
    Origin = "Origin",
    // `Param` stands for every name with this prefix.
    Param = "Mcp-Param-",
    RequestHeaders = "Access-Control-Request-Headers",
    Session = "Mcp-Session-Id",
    TransferEncoding = "Transfer-Encoding",
    Version = "MCP-Protocol-Version",
}

/// `eq_ignore_ascii_case` for a constant of at least four bytes, which is compiled to a few
/// comparisons of words. That saves a small call 450 instructions.
#[inline(always)]
pub(crate) fn is_named(text: &[u8], known: &'static str) -> bool {
    if text.len() != known.len() {
        return false;
    }
    let word = |bytes: &[u8], at: usize| bytemuck::pod_read_unaligned::<u32>(&bytes[at..at + 4]);
    let mut differences = 0;
    for index in 0..known.len().div_ceil(4) {
        // The last word may overlap the one before it.
        let at = (4 * index).min(known.len() - 4);
        let known = word(known.as_bytes(), at);
        // In a name, bit 6 is set in letters only, and bit 5 is then their case.
        differences |= (word(text, at) ^ known) & !((known & 0x4040_4040) >> 1);
    }
    differences == 0
}
