import * as files from "batchwright/files";
import { expect, test } from "vitest";

const formats = Object.entries(files).filter(([name]) =>
  /^(csv|lines|fixedWidth|regex|json|xml|xlsx|parquet)\w*er$/.test(name),
);

test.each(formats)("%s refuses an option that it does not have", (_, make) => {
  expect(() => (make as (path: string, options: object) => unknown)("file", { delimiter: ";" })).toThrow(
    /no option `delimiter`/,
  );
});
