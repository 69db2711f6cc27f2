import { job, step, ValidationError } from "batchwright";
import { csvReader, field } from "batchwright/files";
import { tableWriter } from "batchwright/sql";

/** Logs each skip to a table of its own, and dies at the hook that DIE_IN names. */
const listener = {
  async onSkip({ phase, error, origin }, { tx }) {
    await tx.sql`insert into skips values (${phase}, ${error.message}, ${origin.source}, ${origin.line}, ${origin.raw})`;
    if (process.env.DIE_IN === "onSkip" && phase === "write") process.kill(process.pid, "SIGKILL");
  },
  afterChunk() {
    if (process.env.DIE_IN === "afterChunk") process.kill(process.pid, "SIGKILL");
  },
};

export default job("killed", {
  steps: ({ file }) => [
    step("load", { chunkSize: 5, skip: { limit: 3 }, listeners: [listener] })
      .read(csvReader(file, { fields: { n: field.integer() } }))
      .process((row) => {
        if (row.n === 3) throw new ValidationError("Three is refused.");
        return row;
      })
      .write(tableWriter("target")),
  ],
});
