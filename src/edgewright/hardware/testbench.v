// Plays vectors.txt to the accelerator, and ends with PASS, or with FAIL and the first difference.
// Memory refuses and delays requests at random; +stalls=0 turns that off, and +vectors=FILE names other vectors.
module testbench;
  localparam PORTS = @PORTS@, BYTES = @BYTES@, MOST_CYCLES = 50000000, UNWRITTEN = 8'hA5;
  localparam END = 0, BLANK = 1, SET = 2, EXPECT = 3, COMPARE = 4, WRITE = 5, POLL = 6, COMMAND = 7, EXECUTE = 8;

@PINS@

  accelerator dut (
@CONNECTIONS@
  );

  integer file, stalls, seed = 1, cycles = 0, deadline = MOST_CYCLES, commands = 0;
  reg [8*1024-1:0] path;

  task fail(input [8*48-1:0] problem, input [31:0] detail);
    begin
      $display("FAIL in command %0d: %0s 0x%h", commands, problem, detail);
      $fatal(1);
    end
  endtask

  function [31:0] next(input unused);
    reg [31:0] word;
    begin
      if ($fscanf(file, "%h", word) != 1) word = 32'hFFFFFFFF;
      next = word;
    end
  endfunction

`ifdef ON_BUS
  reg [7:0] actual[0:BYTES-1], meant[0:BYTES-1];
  integer first = BYTES, last = -1;

  // The place in `actual` of an address, or -1 if no vector comes near it.
  function integer place(input [31:0] address);
    begin
      place = -1;
@PLACES@
    end
  endfunction

  task touch(input integer at);
    begin
      if (at < first) first = at;
      if (at > last) last = at;
    end
  endtask

  // Each port has one request under way: its word, and the cycles until that is given.
  reg [31:0] answer[0:PORTS-1];
  integer delay[0:PORTS-1];
  reg [PORTS-1:0] granting, answering;
  reg [32*PORTS-1:0] words;
  reg taken;

  task serve;
    integer port, lane, at;
    begin
      granting = 0;
      for (port = 0; port < PORTS; port = port + 1)
        if (rst_ni && mem_req_o[port] && delay[port] == 0 && (stalls == 0 || ($random(seed) & 3) != 0)) begin
          granting[port] = 1;
          delay[port] = stalls != 0 && ($random(seed) & 3) == 0 ? 3 : 1;
          for (lane = 0; lane < 4; lane = lane + 1) begin
            at = place(mem_addr_o[32*port+:32] + lane);
            answer[port][8*lane+:8] = at < 0 ? UNWRITTEN : actual[at];
            if (mem_we_o[port] && mem_be_o[4*port+lane]) begin
              if (at < 0) fail("a write strays to", mem_addr_o[32*port+:32]);
              actual[at] = mem_wdata_o[32*port+8*lane+:8];
              touch(at);
            end
          end
        end
      mem_gnt_i = granting;
    end
  endtask

  task respond;
    integer port;
    begin
      for (port = 0; port < PORTS; port = port + 1) begin
        answering[port] = delay[port] == 1;
        if (delay[port] == 1) words[32*port+:32] = answer[port];
        if (delay[port] != 0) delay[port] = delay[port] - 1;
      end
      mem_rvalid_i = answering;
      mem_rdata_i = words;
    end
  endtask
`endif

  task tick;
    begin
`ifdef ON_BUS
      serve;
      #1 taken = reg_req_i && reg_gnt_o;
`endif
      #1 clk_i = 1;
      #1 clk_i = 0;
`ifdef ON_BUS
      respond;
      if (error_o === 1) fail("error_o is raised in cycle", cycles);
`endif
      #1 cycles = cycles + 1;
      if (cycles > deadline) fail("it is still busy in cycle", cycles);
    end
  endtask

`ifdef ON_BUS
  task access(input [31:0] address, input writes, input [31:0] value);
    begin
      {reg_req_i, reg_addr_i, reg_we_i, reg_wdata_i} = {1'b1, address, writes, value};
      tick;
      while (!taken) tick;
      reg_req_i = 0;
      while (!reg_rvalid_o) tick;
    end
  endtask
`endif

  reg [31:0] step, a, b, c;
  integer n, at;

  initial begin
    if (!$value$plusargs("stalls=%d", stalls)) stalls = 1;
    if (!$value$plusargs("vectors=%s", path)) path = "vectors.txt";
    file = $fopen(path, "r");
    if (file == 0) fail("the vectors cannot be opened:", 0);
    if (next(0) != @VERSION@) fail("the vectors are not of version", @VERSION@);
`ifdef ON_BUS
    words = 0;
    for (n = 0; n < PORTS; n = n + 1) delay[n] = 0;
`endif
    #1 rst_ni = 1;
    #1 rst_ni = 0;
    tick;
    rst_ni = 1;
    for (step = next(0); step != END; step = next(0))
      case (step)
        COMMAND: begin
          commands = commands + 1;
          deadline = cycles + MOST_CYCLES;
        end
`ifdef ON_BUS
        BLANK: for (n = 0; n < BYTES; n = n + 1) {actual[n], meant[n]} = {UNWRITTEN, UNWRITTEN};
        SET, EXPECT: begin
          at = place(next(0));
          for (n = next(0); n > 0; n = n - 1) begin
            a = next(0);
            meant[at] = a[7:0];
            if (step == SET) actual[at] = a[7:0];
            else touch(at);
            at = at + 1;
          end
        end
        COMPARE: begin
          for (n = first; n <= last; n = n + 1)
            if (actual[n] !== meant[n]) fail("a byte is wrong; it is, and should be:", {16'd0, actual[n], meant[n]});
          first = BYTES;
          last = -1;
        end
        WRITE: begin
          a = next(0);
          b = next(0);
          access(a, 1, b);
        end
        POLL: begin
          a = next(0);
          b = next(0);
          c = next(0);
          access(a, 0, 0);
          while ((reg_rdata_o & b) !== c) access(a, 0, 0);
        end
`endif
`ifdef INSTRUCTIONS
        EXECUTE: begin
          x_issue_instr_i = next(0);
          a = next(0);
          b = next(0);
          c = next(0);
          {x_register_rs_i, x_issue_valid_i, x_register_valid_i, x_register_rs_valid_i} = {c, b, a, 5'b11111};
          x_issue_id_i = x_issue_id_i + 1;
          #1 while (!x_issue_ready_o) tick;
          if (!x_issue_accept_o) fail("this instruction is not accepted:", x_issue_instr_i);
          tick;
          {x_issue_valid_i, x_register_valid_i, x_commit_valid_i, x_commit_id_i} = {3'b001, x_issue_id_i};
          tick;
          x_commit_valid_i = 0;
          while (!x_result_valid_o || (stalls != 0 && ($random(seed) & 1) != 0)) tick;
          if (x_result_data_o !== next(0)) fail("the result is wrong:", x_result_data_o);
          x_result_ready_i = 1;
          tick;
          x_result_ready_i = 0;
        end
`endif
        default: fail("the vectors are cut short, or have the step", step);
      endcase
    $display("PASS: %0d commands in %0d cycles", commands, cycles);
    $finish;
  end
endmodule
