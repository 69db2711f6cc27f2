import type { Awaitable } from "../runtime/awaitable.ts";

/** A file as it is now. */
export interface FileEntry {
  /** Its path or URL, spelt as the call spelt it. */
  readonly path: string;
  readonly size: number;
  /** Differs once the content does: an ETag, or what a file system tells of a write. `stat`, `list` and `open` agree on it. */
  readonly version: string;
  /** Set if other content may have the same version, as under SFTP, which tells only a size and a time in seconds. */
  readonly isWeak?: boolean | undefined;
  /** When it was last written, by the store's clock, in milliseconds since 1970. */
  readonly modified: number;
  /** When it came to be as it is, if the store knows that apart from `modified`, which a sender may have set back. */
  readonly changed?: number | undefined;
  /** When it was last read, if the version is weak. An inbox reads a file again once this has changed. */
  readonly accessed?: number | undefined;
}

/** A file that is open for reading, at the version that it had then. */
export interface OpenFile extends FileEntry {
  /**
   * Fills `buffer` from `position`, and resolves to the number of bytes, which is lower only at the end of the file.
   * Calls may overlap. A remote store reads ahead while each call starts where the last one ended, goes on by itself
   * after a cut or a stall, and rejects with an InputChangedError if it can go on only with another version.
   */
  read(buffer: Uint8Array, position: number): Promise<number>;
  /**
   * The version of what `read` has given so far. It differs from `version` once the file has been written in place.
   * Where that cannot happen, as in S3, this costs no request.
   */
  currentVersion(): Awaitable<string>;
  /** Also ends the reads that are under way. */
  close(): Promise<void>;
}

/** Whose a staged file is. */
export interface Stager {
  /** The same on every restart, and unlike that of any other output. */
  readonly owner: string;
  /** Rises with each restart. A process with a lower one may still be alive. */
  readonly epoch: number;
}

export interface StageOptions extends Stager {
  /** About how many bytes will come, so that S3 can choose the size of its parts. */
  readonly size?: number | undefined;
  /** The permissions of a file on the local disk. */
  readonly mode?: number | undefined;
  readonly signal?: AbortSignal | undefined;
}

/** Stands for a file that is whole and durable, and not yet visible. It is JSON, and holds no credential. */
export interface Seal {
  readonly size: number;
  /** What only the store understands. */
  readonly ticket: string;
}

/**
 * `collected` says that an earlier call has published the file, and it is no longer in place. `lost` says that it is not
 * staged, and the store cannot show that it was ever published: something else may have removed it.
 */
export type Publication = "published" | "collected" | "lost";

/** Where files are read. Each method takes whole paths, such as `s3://bucket/key`. */
export interface FileSource {
  /** Resolves to undefined if there is no such file. A folder is no file, and a refusal is an error. */
  stat(path: string): Promise<FileEntry | undefined>;
  /** The files that match a glob, in any order. It rejects unless it could look wherever one might be. */
  list(pattern: string): Promise<FileEntry[]>;
  open(path: string): Promise<OpenFile>;
}

/**
 * Where files are read and written. An output is staged, its seal is committed, it is published, and what is left is
 * discarded. Every method may be repeated after a kill.
 */
export interface FileStore extends FileSource {
  /** Passes over the files that are not there. */
  remove(paths: readonly string[]): Promise<void>;
  /** Removes a file if it is at that version, and resolves to false if another is there. A store that has no rename offers this. */
  removeVersion?(file: Pick<FileEntry, "path" | "version">): Promise<boolean>;
  /**
   * Uploads a file for `path` without showing it. It asks for the first block only once `discard` would find the upload.
   * A block may be overwritten once the next is asked for.
   */
  stage(path: string, blocks: AsyncIterable<Uint8Array>, options: StageOptions): Promise<Seal>;
  /** Stages a copy of a file on the same server, without a download. A store that has no rename offers this, for moves. */
  stageCopy?(from: Pick<FileEntry, "path" | "version">, to: string, options: StageOptions): Promise<Seal>;
  /**
   * Makes the staged file appear at `path`, whole. However often it is called, and by however many processes, one
   * seal appears only once. Without `overwrite`, it rejects with the code OUTPUT_EXISTS if another file is there.
   */
  publish(path: string, seal: Seal, options?: { readonly overwrite?: boolean | undefined }): Promise<Publication>;
  /**
   * Removes what the owner has staged for the folder of `path` in epochs before `epoch`, and nothing of a later
   * one. A seal that has been committed must be published first, or it is lost.
   */
  discard(path: string, stager: Stager): Promise<void>;
  /**
   * Renames a file on its server, which keeps its time, and does nothing if it has gone and `to` is there. It rejects with
   * an InputChangedError if the file is at another version, and with the code OUTPUT_EXISTS if another file is at `to`.
   */
  move?(from: Pick<FileEntry, "path" | "version">, to: string): Promise<void>;
  /** The holding folder of one owner and epoch for the file at `path`. A store that has `move` and real folders offers this. */
  holdingFolder?(path: string, stager: Stager): Promise<HoldingFolder>;
}

/**
 * A hidden folder through which a file leaves its name. A rename has no condition, but one into a folder that is gone fails.
 * So a process that has removed its predecessor's holding folder knows that the predecessor can take no file.
 */
export interface HoldingFolder {
  /** Where the file is while it is held. */
  readonly path: string;
  /** Resolves to false if the server refuses. */
  make(): Promise<boolean>;
  /** Renames whatever has the file's name to `path`, if anything has. Resolves to false if the server refuses. */
  take(): Promise<boolean>;
  /** Resolves to false if the folder holds a file, and so stays. `discard` removes an empty one too. */
  remove(): Promise<boolean>;
}

/** A job's own stores, each under the start of the URLs that it serves, such as `"s3://archive"` or `"gs://"`. */
export type Stores = Readonly<Record<string, FileSource | FileStore>>;
