import { isUtf8 } from "node:buffer";

/** Decoded or scanned at a time, and looked at to make decisions. Strings of this size die young, which costs the least. */
export const PIECE = 64 * 1024;

const LINE_FEED = 10;

/** A scan of four bytes at a time reads past the last line feed. */
const MARGIN = 4;

/** Bytes of UTF-8, each as one character. Where they are ASCII, a slice of this is their text. */
export interface Latin1 {
  readonly latin1: string;
  /** Set by {@link viewOf}, with the count of loans at which another piece gets that buffer. */
  view: DataView | undefined;
  dueAt: number;
}

/** Pieces borrow these in turn. Buffers of their own would live as long as their chunks, and wait for a full collection. */
const shared: DataView[] = [];
const SHARED_BUFFERS = 16;
let loans = 0;

/**
 * The piece's bytes and a margin, for a step that copies records. They are good until the next call. A piece that is
 * needed again after its loan has ended gets a buffer of its own, so none is copied more than twice.
 */
export function viewOf(piece: Latin1): DataView {
  if (piece.view && loans < piece.dueAt) return piece.view;
  const borrows = !piece.view;
  const view = borrows ? (shared[++loans % SHARED_BUFFERS] ??= newView(PIECE)) : newView(piece.latin1.length);
  Buffer.from(view.buffer).write(piece.latin1, "latin1");
  piece.dueAt = borrows ? loans + SHARED_BUFFERS : Infinity;
  return (piece.view = view);
}

function newView(size: number): DataView {
  return new DataView(Buffer.allocUnsafeSlow(size + MARGIN).buffer);
}

/**
 * Whole lines of valid UTF-8 that are not decoded. A scanner takes records from {@link bytes} at {@link at}, and moves
 * {@link at} and {@link line} past them.
 */
export class ByteLines {
  /** A copy, since the file's own buffer moves its bytes when it is filled. */
  readonly bytes = Buffer.allocUnsafeSlow(PIECE + MARGIN);
  readonly view = new DataView(this.bytes.buffer);
  /** The bytes before {@link end}. A value that is sliced from it may keep all of it in memory, as with decoded text. */
  piece: Latin1 = { latin1: "", view: undefined, dueAt: 0 };
  at = 0;
  end = 0;
  /** The number of the line that starts at {@link at}. */
  line = 0;
  /** Where in the file {@link bytes} start. */
  offset = 0;
  /** Set for good by bytes that are not valid. Decoding then refuses them in their turn. */
  hasInvalid = false;

  /** Takes the whole lines of at most a {@link PIECE}. False if there is none. */
  load(bytes: Buffer, offset: number, line: number): boolean {
    const whole = bytes.subarray(0, bytes.lastIndexOf(LINE_FEED) + 1);
    this.hasInvalid ||= !isUtf8(whole);
    this.at = 0;
    this.end = this.hasInvalid ? 0 : whole.copy(this.bytes);
    this.piece = { latin1: this.bytes.toString("latin1", 0, this.end), view: undefined, dueAt: 0 };
    this.line = line;
    this.offset = offset;
    return this.end > 0;
  }

  /** Passes over the lines before `line`. False if that line is not among these. */
  skipTo(line: number): boolean {
    for (; this.line < line && this.at < this.end; this.line++) this.at = this.piece.latin1.indexOf("\n", this.at) + 1;
    return this.at < this.end;
  }
}

export function decodedSlice({ latin1 }: Latin1, start: number, end: number): string {
  const slice = latin1.slice(start, end);
  return /[\x80-\xff]/.test(slice) ? Buffer.from(slice, "latin1").toString() : slice;
}
