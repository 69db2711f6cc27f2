/**
 * A 52-bit digest of the first `count` texts, as a number from 2^52 up. It tells accidental changes, at a fraction of
 * the cost of a call to `crypto`. It is stored, so it can never change.
 */
export function digestOfTexts(texts: readonly (string | null)[], count = texts.length): number {
  let [low, high] = [0x2545f491, 0x6c62272e];
  for (let at = 0; at < count; at++) {
    const text = texts[at] ?? null;
    const length = text === null ? 0 : text.length;
    for (let index = 0; index <= length; index++) {
      // A value ends in a unit that no character has, and a null in another.
      const unit = text === null ? 0x10001 : index < length ? text.charCodeAt(index) : 0x10000;
      low = Math.imul(low ^ unit, 0x9e3779b1);
      low ^= low >>> 15;
      high = Math.imul(high + low, 0x85ebca6b);
      high ^= high >>> 13;
    }
  }
  return 2 ** 52 + (Math.imul(high, 0xc2b2ae35) >>> 12) * 2 ** 32 + ((low ^ Math.imul(high, 0x27d4eb2f)) >>> 0);
}
