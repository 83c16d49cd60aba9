//! Deciding whether JSON is worth compressing.

/// Below this, compression costs more time than its bytes are worth.
const COMPRESS_FROM: usize = 96;
/// From this length on, a sample is much cheaper than the whole.
const SAMPLE_FROM: usize = 1024;
const SAMPLE_LEN: usize = 255;

/// Gives an LZ4 block, if that saves more than an eighth.
pub(super) fn compress(json: &[u8]) -> Option<Vec<u8>> {
    (json.len() >= COMPRESS_FROM && !is_random(json)).then(|| shrink(json))?
}

fn shrink(bytes: &[u8]) -> Option<Vec<u8>> {
    let block = lz4_flex::block::compress(bytes);
    (block.len() < bytes.len() - bytes.len() / 8).then_some(block)
}

/// Whether `json` looks like one long token. A sample alone would not tell, since prose and wide
/// rows repeat themselves only over a longer stretch.
fn is_random(json: &[u8]) -> bool {
    // Narrow sums let the compiler count many bytes at once.
    let separators = |chunk: &[u8]| {
        let is_separator = |byte: u8| (byte <= b'"') | (byte == b',') | (byte >= 0x80);
        usize::from(chunk.iter().map(|&byte| u8::from(is_separator(byte))).sum::<u8>())
    };
    json.len() >= SAMPLE_FROM
        && json.chunks(192).map(separators).sum::<usize>() < json.len() / 128
        && shrink(&json[json.len() / 2..][..SAMPLE_LEN]).is_none()
}

#[cfg(test)]
mod tests {
    use rand::{
        SeedableRng,
        distr::{Alphanumeric, SampleString},
        rngs::StdRng,
    };

    use super::*;

    #[test]
    fn a_token_is_passed_over_and_what_repeats_is_not() {
        let token = Alphanumeric.sample_string(&mut StdRng::seed_from_u64(1), 4000);
        assert!(is_random(format!(r#"{{"access_token":"{token}"}}"#).as_bytes()));
        let wide_rows = format!(r#"{{"a":"{}","b":1}},"#, &token[..400]).repeat(9);
        let prose = include_str!("../../../LICENSE").repeat(2);
        for text in [wide_rows, prose, "abc".repeat(1000)] {
            assert!(compress(text.as_bytes()).is_some());
        }
    }
}
