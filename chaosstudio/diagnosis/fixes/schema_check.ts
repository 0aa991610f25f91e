import { Ajv } from "ajv";

type Call = (tool: string, args: Record<string, unknown>) => Promise<any>;

function withSchemaCheck(call: Call, checked: string, schema: object): Call {
  const isValid = new Ajv({ strict: false }).compile(schema);
  return async (tool, args) => {
    const data = await call(tool, args);
    if (tool === checked && !isValid(data)) throw new Error(`${tool} gave a bad reply`);
    return data;
  };
}
