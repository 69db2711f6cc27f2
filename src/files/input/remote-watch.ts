import { after, settled, type Awaitable } from "../../runtime/awaitable.ts";
import type { OpenFile } from "../../stores/file-store.ts";
import { versionAt } from "../../stores/inputs.ts";
import { replaced } from "../../stores/store-errors.ts";
import type { Watch } from "./change-watch.ts";

/**
 * Notices a write to a remote file that is being read. A look may be a round trip, so each block is verified as it is
 * read ahead, and a commit waits only for the last records, or for bytes that were read at random. Where the store pins
 * the version, a look costs nothing.
 */
export class RemoteWatch implements Watch {
  readonly version: string;
  readonly #file: OpenFile;
  readonly #isAtEnd: () => boolean;
  #randomReads: "none" | "unverified" | "verified" = "none";
  #look: Awaitable<void> = undefined;
  #isClosed = false;

  constructor(file: OpenFile, isAtEnd: () => boolean) {
    this.version = versionAt(file);
    this.#file = file;
    this.#isAtEnd = isAtEnd;
  }

  readTo(): Awaitable<void> {
    return this.verify();
  }

  readAtRandom(): void {
    this.#randomReads = "unverified";
  }

  readonly beforeCommit = (): Awaitable<void> => {
    if (this.#randomReads === "none") return this.#isAtEnd() ? this.verify() : undefined;
    return this.#randomReads === "unverified" ? this.verify() : this.#look;
  };

  verify(): Awaitable<void> {
    if (this.#isClosed) return this.#look;
    if (this.#randomReads === "unverified") this.#randomReads = "verified";
    const look = after(this.#file.currentVersion(), (version) => {
      if (version !== this.#file.version) return Promise.reject(this.changed());
      return undefined;
    });
    return (this.#look = look);
  }

  changed(): Error {
    return replaced(this.#file.path);
  }

  /** What is read at random and not yet verified may still have to commit. */
  async close(): Promise<void> {
    const look = this.#randomReads === "unverified" ? this.verify() : this.#look;
    this.#isClosed = true;
    if (look) await settled(look);
  }
}
