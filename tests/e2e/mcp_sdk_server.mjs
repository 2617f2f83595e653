// A server made with the official SDK. Arguments: the SDK's folder, a port, and "reject" to speak
// only the revision without `initialize`.
import { createServer } from "node:http";
import { Readable } from "node:stream";

const [folder, port, legacy] = process.argv.slice(2);
const { McpServer, createMcpHandler, fromJsonSchema } = await import(`${folder}/dist/index.mjs`);
const inputSchema = fromJsonSchema({
  type: "object",
  properties: { message: { type: "string" }, region: { type: "string", "x-mcp-header": "Region" } },
});

const handler = createMcpHandler(() => {
  const server = new McpServer({ name: "tickets", version: "1" });
  for (const name of ["echo", "get-env", "get-sum"]) {
    server.registerTool(name, { description: `The tool ${name}.`, inputSchema }, ({ message }) => ({
      content: [{ type: "text", text: `Echo: ${message}` }],
    }));
  }
  return server;
}, { legacy });

createServer(async (request, response) => {
  const { method, headers } = request;
  const body = method === "POST" ? Readable.toWeb(request) : undefined;
  const url = `http://${headers.host}${request.url}`;
  const answer = await handler.fetch(new Request(url, { method, headers, body, duplex: "half" }));
  response.writeHead(answer.status, Object.fromEntries(answer.headers)).flushHeaders();
  for await (const piece of answer.body ?? []) response.write(piece);
  response.end();
}).listen(port);
