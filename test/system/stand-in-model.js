// Stands in for the APIs of Anthropic, OpenAI and Google: it asks for tools as a script says, and then repeats the last result.
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { onCleanUp } from "../support/index.js";

const say = (result, tools) =>
  result ? `The tool said: ${JSON.stringify(result)}` : `No such tool among: ${tools.map(({ name }) => name)}`;

function anthropic({ messages, tools = [] }, choose) {
  const results = messages.flatMap(({ content }) => content).filter(({ type }) => type === "tool_result");
  const { tool, input } = choose(tools, results);
  const [block, delta] = tool
    ? [
        { type: "tool_use", id: `toolu_${results.length + 1}`, name: tool.name, input: {} },
        { type: "input_json_delta", partial_json: JSON.stringify(input) },
      ]
    : [
        { type: "text", text: "" },
        { type: "text_delta", text: say(results.at(-1), tools) },
      ];
  const usage = { input_tokens: 1, output_tokens: 1 };
  return [
    { type: "message_start", message: { id: `msg_${messages.length}`, role: "assistant", content: [], usage } },
    { type: "content_block_start", index: 0, content_block: block },
    { type: "content_block_delta", index: 0, delta },
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason: tool ? "tool_use" : "end_turn" }, usage },
    { type: "message_stop" },
  ];
}

function openAi(request, choose) {
  const results = request.input.filter(({ type }) => type === "function_call_output");
  const tools = request.tools.flatMap(
    (tool) => tool.tools?.map((inner) => ({ ...inner, namespace: tool.name })) ?? tool,
  );
  const { tool, input } = choose(tools, results);
  const item = tool
    ? {
        type: "function_call",
        call_id: String(results.length + 1),
        name: tool.name,
        namespace: tool.namespace,
        arguments: JSON.stringify(input),
      }
    : { type: "message", role: "assistant", content: [{ type: "output_text", text: say(results.at(-1), tools) }] };
  return [
    { type: "response.output_item.done", item },
    { type: "response.completed", response: { id: "resp_1" } },
  ];
}

function google(request, choose) {
  const results = request.contents.flatMap(({ parts }) => parts).filter((part) => part.functionResponse);
  const tools = (request.tools ?? []).flatMap((group) => group.functionDeclarations ?? []);
  const { tool, input } = choose(tools, results);
  const part = tool ? { functionCall: { name: tool.name, args: input } } : { text: say(results.at(-1), tools) };
  return [{ candidates: [{ content: { role: "model", parts: [part] }, finishReason: "STOP" }] }];
}

const APIS = [
  [/^\/v1\/messages(\?|$)/, anthropic],
  [/^\/v1\/responses$/, openAi],
  [/:streamGenerateContent/, google],
];

/** Starts a model that calls, with `input`, the tool whose name ends in `tool`. */
export function startModel(tool, input) {
  return startScriptedModel((results) => results.length === 0 && [tool, input]);
}

/** `next` gets the tools' results so far, each as JSON, and gives the next `[tool, input]`, or nothing to end the turn. */
export async function startScriptedModel(next) {
  function choose(tools, results) {
    const [ending, input] = next(results.map((result) => JSON.stringify(result))) || [];
    return { tool: ending && tools.find(({ name }) => name?.endsWith(ending)), input };
  }
  const server = createServer(async (request, response) => {
    const [, api] = APIS.find(([path]) => path.test(request.url)) ?? [];
    if (!api || request.method !== "POST") return response.writeHead(404).end();
    const events = api(await json(request), choose);
    response.writeHead(200, { "content-type": "text/event-stream" });
    const frame = (event) => `${event.type ? `event: ${event.type}\n` : ""}data: ${JSON.stringify(event)}\n\n`;
    response.end(events.map(frame).join(""));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onCleanUp(() => void server.close().closeAllConnections());
  const { port } = server.address();
  return { port, origin: `http://127.0.0.1:${port}` };
}
