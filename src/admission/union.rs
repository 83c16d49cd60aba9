//! Merging the bits that instances hold, in a cell: `version (1) | hashes (1) | bits`.

use crate::{
    Key, Result, Store,
    bloom::shared::Bits,
    clock::Timestamp,
    codec::version,
    store::{Cell, Change, Durability},
};

const VERSION: u8 = 1;

/// Adds `bits` to those at `key`, which last until `deadline`, and leaves the union in both.
///
/// It costs a read, and a write if `bits` has anything new, each of the whole filter. Stored
/// bits of another shape are replaced, so instances that may differ put the shape in the key.
pub(super) async fn merge_bits(
    store: &Store,
    key: &Key,
    bits: &Bits,
    deadline: Timestamp,
) -> Result<()> {
    let (header, length) = ([VERSION, bits.shape().hashes()], bits.shape().bytes());
    store
        .modify(key, Durability::Normal, store.deadline(), |cell, now| {
            let stored = cell.map_or(&[][..], |cell| &cell.payload);
            version::fields("a set of merged bits", VERSION, stored)?;
            // Merging twice is merging once, so the rule may run again.
            if let Some(theirs) = stored.strip_prefix(&header).filter(|rest| rest.len() == length) {
                bits.merge(0, theirs);
            }
            let union = [&header[..], &bits.read(0, length)].concat();
            if union == stored && cell.is_some_and(|cell| cell.deadline >= deadline) {
                return Ok((Change::Keep, ()));
            }
            Ok((Change::Put(Cell { payload: union.into(), deadline, touched: now }), ()))
        })
        .await
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::bloom::shared::Shape;

    #[tokio::test]
    async fn each_instance_gets_the_union_in_the_pinned_format() {
        let (store, key) = (Store::memory(), Key::new("a", "b", "c"));
        let deadline = store.now() + Duration::from_secs(3600);
        let [first, second] = [0b01, 0b10].map(|byte| {
            let bits = Bits::new(Shape::new(64, 7).unwrap());
            bits.merge(0, &[byte]);
            bits
        });
        for bits in [&first, &second, &first] {
            merge_bits(&store, &key, bits, deadline).await.unwrap();
        }
        assert_eq!((first.read(0, 1), second.read(0, 1)), (vec![0b11], vec![0b11]));
        let stored = store.read(&key, store.deadline()).await.unwrap().into_cell().unwrap().payload;
        assert_eq!(stored, [&[1, 7, 0b11][..], &[0; 63]].concat());
    }
}
