// The engine of chip.py, one product at a time. Both ports are OBI.
module engine (
    input clk_i, input rst_ni,
    input reg_req_i, output reg_gnt_o, input [31:0] reg_addr_i, input reg_we_i, input [31:0] reg_wdata_i,
    output reg reg_rvalid_o, output reg [31:0] reg_rdata_o,
    output mem_req_o, input mem_gnt_i, output [31:0] mem_addr_o, output mem_we_o, output [3:0] mem_be_o,
    output [31:0] mem_wdata_o, input mem_rvalid_i, input [31:0] mem_rdata_i
);
  localparam IDLE = 0, INPUT = 1, WEIGHT = 2, RESULT = 3;
  reg [1:0] step;
  reg asked;
  reg [31:0] x, w, y, row_at, weight_at, result_at, sum;
  reg [15:0] rows, outputs, inputs, row, k, d;
  reg signed [7:0] held;

  wire [31:0] address = step == INPUT ? row_at + d : step == WEIGHT ? weight_at : result_at;
  wire signed [7:0] loaded = mem_rdata_i >> 8 * address[1:0];
  wire signed [31:0] product = held * loaded;

  assign reg_gnt_o = 1;
  assign mem_req_o = step != IDLE && !asked;
  assign mem_addr_o = {address[31:2], 2'b0};
  assign mem_we_o = step == RESULT;
  assign mem_be_o = mem_we_o ? 4'hf : 4'h1 << address[1:0];
  assign mem_wdata_o = sum;

  always @(posedge clk_i or negedge rst_ni)
    if (!rst_ni) {step, asked, reg_rvalid_o, reg_rdata_o} <= 0;
    else begin
      reg_rvalid_o <= reg_req_i;
      reg_rdata_o <= step != IDLE;
      asked <= mem_req_o ? mem_gnt_i : asked && !mem_rvalid_i;
      if (reg_req_i && reg_we_i)
        case (reg_addr_i[7:0])
          8'h10: x <= reg_wdata_i;
          8'h14: w <= reg_wdata_i;
          8'h18: y <= reg_wdata_i;
          8'h1c: rows <= reg_wdata_i[15:0];
          8'h20: {inputs, outputs} <= reg_wdata_i;
          8'h00: begin
            {row_at, weight_at, result_at} <= {x, w, y};
            {row, k, d, sum} <= 0;
            step <= INPUT;
          end
        endcase
      if (mem_rvalid_i)
        case (step)
          INPUT: begin
            held <= loaded;
            step <= WEIGHT;
          end
          WEIGHT: begin
            sum <= sum + product;
            weight_at <= weight_at + 1;
            d <= d + 1;
            step <= d + 1 == inputs ? RESULT : INPUT;
          end
          RESULT: begin
            {d, sum} <= 0;
            result_at <= result_at + 4;
            k <= k + 1;
            step <= k + 1 == outputs && row + 1 == rows ? IDLE : INPUT;
            if (k + 1 == outputs) {k, row, row_at, weight_at} <= {16'd0, row + 16'd1, row_at + inputs, w};
          end
        endcase
    end
endmodule
