import type { OpenedInput } from "../../../domain/inputs.ts";

/** How files get from one place to another, for one call of a move step. A `Receipt` is committed before the original goes. */
export interface Carrier<Receipt> {
  /** Few enough that their receipts fit in a context. */
  readonly filesPerCommit: number;
  isDirectory(path: string): Promise<boolean>;
  /** Undefined if nothing is at `from`. */
  find(from: string, to: string): Promise<Move<Receipt> | undefined>;
  /** Prepares the moves, whose targets are `output` or match it, and gives a receipt for each. */
  place(moves: readonly Move<Receipt>[], output: string): Promise<Receipt[]>;
  /** Removes what has been prepared, when a failure keeps its receipts from being committed. */
  discard?(): Promise<void>;
  /** Completes the moves whose receipts are committed. It resolves to the originals that are left, and why. */
  finish(placed: readonly (readonly [from: string, receipt: Receipt])[]): Promise<ReadonlyMap<string, Left>>;
  /** Called when nothing more is to be moved. */
  end?(): Promise<void>;
}

/** Another file has taken the original's name, or its staged copy has vanished. */
export type Left = "changed" | "not delivered";

/** A file as it was found, and where it is to go. */
export interface Move<Receipt> {
  readonly from: string;
  readonly to: string;
  /** Undefined if it is no regular file. */
  readonly file: OpenedInput | undefined;
  /** When it last changed, if that is known by this host's clock. */
  readonly changedAt?: number;
  /** Set if an earlier attempt has given it the name `to` as well. It takes that name away again. */
  readonly unlink?: (() => Promise<void>) | undefined;
  place(): Promise<Receipt>;
}
