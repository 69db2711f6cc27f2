import { job, tasklet } from "batchwright";
import { z } from "zod";

const extras = Array.from({ length: 12 }, (_, n) => [`extra${n}`, z.string().optional()]);

/** Its form is longer than a screen. */
export const long = job("long", {
  module: import.meta.url,
  params: z.object({
    name: z.string().min(3),
    shops: z.array(z.number()),
    day: z.iso.date().optional(),
    at: z.coerce.date().optional(),
    url: z.string().optional(),
    dbPassword: z.string().optional(),
    ...Object.fromEntries(extras),
  }),
  steps: [tasklet("only", () => {})],
});

export const loose = job("loose", { module: import.meta.url, steps: [tasklet("only", () => {})] });
