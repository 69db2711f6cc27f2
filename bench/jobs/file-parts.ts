import { job, partitioned, step } from "batchwright";
import { csvReader, csvWriter, fileParts, mergedOutput } from "batchwright/files";

export const whole = job("whole", {
  steps: ({ from, to }) => [
    step("copy")
      .read(csvReader(String(from)))
      .write(csvWriter(String(to))),
  ],
});

export const inParts = job("parts", {
  steps: ({ from, to }) => {
    const [parts, output] = [fileParts(csvReader(String(from)), { parts: 8 }), mergedOutput(csvWriter(String(to)))];
    return [
      partitioned("copy", { by: parts, step: (part) => step("part").read(parts.reader(part)).write(output.part) }),
      output.merge("merge"),
    ];
  },
});
