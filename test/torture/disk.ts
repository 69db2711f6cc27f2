import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, statfsSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

/** A directory on a small file system of its own, which can really be filled. Without the right to mount one, it cannot. */
export class Disk {
  readonly path = mkdtempSync(join(tmpdir(), "batchwright-torture-"));
  readonly canFill = spawnSync("mount", ["-t", "tmpfs", "-o", "size=48m", "tmpfs", this.path]).status === 0;
  readonly #ballast = join(this.path, "ballast");

  /** Leaves `spare` bytes free. */
  fill(spare: number) {
    const { bavail, bsize } = statfsSync(this.path);
    try {
      writeFileSync(this.#ballast, Buffer.alloc(Math.max(bavail * bsize - spare, 0)));
    } catch (error) {
      // The job has written meanwhile.
      if ((error as NodeJS.ErrnoException).code !== "ENOSPC") throw error;
    }
  }

  free() {
    rmSync(this.#ballast, { force: true });
  }

  remove() {
    if (this.canFill) spawnSync("umount", ["--lazy", this.path]);
    rmSync(this.path, { recursive: true, force: true });
  }
}
