import { settled } from "../../runtime/awaitable.ts";

/**
 * Cuts `blocks` into parts of `size` bytes, and sends each while the next are filled, in at most `buffers` buffers.
 * Only the last part is shorter, and only that of an empty file is empty. Resolves to the number of bytes.
 */
export async function sendInParts(
  blocks: AsyncIterable<Uint8Array>,
  { size, buffers }: { readonly size: number; readonly buffers: number },
  send: (part: Buffer, index: number) => Promise<void>,
): Promise<number> {
  const sending: Promise<Buffer>[] = [];
  let [buffer, filled, count, total]: [Buffer, number, number, number] = [Buffer.allocUnsafeSlow(size), 0, 0, 0];
  const flush = (): void => {
    const full = buffer;
    const sent = send(full.subarray(0, filled), count++).then(() => full);
    // Its failure surfaces when its turn comes.
    sent.catch(() => undefined);
    sending.push(sent);
    filled = 0;
  };
  try {
    for await (const block of blocks) {
      total += block.length;
      for (let at = 0; at < block.length;) {
        if (filled === size) {
          flush();
          buffer = (await (sending.length < buffers ? undefined : sending.shift())) ?? Buffer.allocUnsafeSlow(size);
        }
        const piece = block.subarray(at, at + size - filled);
        buffer.set(piece, filled);
        [at, filled] = [at + piece.length, filled + piece.length];
      }
    }
    flush();
    await Promise.all(sending);
    return total;
  } finally {
    // The caller cleans up after a failure, and nothing may arrive after that.
    await Promise.all(sending.map(settled));
  }
}
