// Saved by Edgewright. Analyses hold while the rest has this digest: 4b6f9eda462f033cb2779433
builtin.module attributes {edgewright.format = 1 : i64} {
  func.func @main(%0: tensor<1x6x6x16xsi8, #nn.plain<"((0.019999999552965164,), (5,), None)">>) -> tensor<1x3x3x16xsi8, #nn.plain<"((0.019999999552965164,), (-2,), None)">> attributes {inputs = #nn.plain<"('t0',)">, outputs = #nn.plain<"('t6',)">, varying = #nn.plain<"()">, fixed = #nn.plain<"()">, notes = #nn.plain<"()">, passes = #nn.plain<"('rewrite', 'saturate', 'thin', 'define', 'fuse', 'order', 'settle', 'analyse', 'ranges', 'pin', 'transform', 'price', 'band', 'map', 'plan')">, form = #nn.plain<"'planned'">, analysed = #nn.plain<"True">, arena_limit = #nn.plain<"522544">, variants = #nn.plain<"()">, made_for = #nn.plain<"('cv32e40p', '1 rv32imc flash=4194304 ram=524288 post_increment hardware_loops misaligned_access xcvalu xcvsimd 8ec91995', 'exact', 'cycles', 1)">, prices = #nn.plain<"(1, 0.19957031249999999, 7.878180416345413, 0, 0)">, threads = #nn.plain<"1">} {
    %1 = "kernel.layer"(%0) <{content = #kernel.body<
      "y_ = axis('y', 6)",
      "u1u3_ = axis('u1u3', 48)",
      "TILE = Tensor('tile', (387,), i8, None, (-128, 127))",
      "u1_ = axis('u1', 3)",
      "u2_ = axis('u2', 6)",
      "u3_ = axis('u3', 16)",
      "t6 = ((y_ + -1) + u1_)",
      "t7 = (y_ * 96)",
      "IN0 = Tensor('in0', (576,), i8, None, None)",
      "x_ = axis('x', 6)",
      "k_ = axis('k', 16)",
      "OUT = Tensor('out', (576,), i8, None, None)",
      "kxkyc_ = axis('kxkyc', 144)",
      "t13 = (kxkyc_ % 48)",
      "WEIGHTS = Tensor('weights', (16, 3, 3, 16), i8, Blob('744262baa8d15d6604beab66'), None)",
      "ky_ = axis('ky', 3)",
      "kx_ = axis('kx', 3)",
      "c_ = axis('c', 16)",
      "WEIGHTS1 = Tensor('weights', (16,), i32, Blob('05528c5cfd16884c6da3ef82'), None)",
      "RESCALE = Tensor('rescale', (16,), i32, Blob('8a4023b2c40bbaf33fbb8ea8'), None)",
      "t20 = shift((within(((reduce(kxkyc_, (TILE[((x_ * 48) + kxkyc_)] * WEIGHTS[k_, divide(t13, 16, by='floor'), divide(kxkyc_, 48, by='floor'), (t13 % 16)]), by=('sum', 1, False)) + ((reduce(ky_, kx_, c_, WEIGHTS[k_, ky_, kx_, c_], by=('sum', 3, False)) * -5) + WEIGHTS1[k_])) * 4), by=(-4977588, 4943364)) * RESCALE[k_]), 32, by='floor')",
      "RESCALE1 = Tensor('rescale', (16,), i32, Blob('d0f352ea3072c690ff6e6d43'), None)",
      "RESCALE2 = Tensor('rescale', (16,), i8, Blob('679e9a1c758af8ef0b384e7d'), None)",
      "Steps(axis=y_, body=(",
      "  Kernel(axes=(u1u3_,), output=TILE, index=(u1u3_,), value=5, blocking=Blocking(order=('u1u3',), column='u1u3', columns=12, lanes=4, packed=True)),",
      "  Kernel(axes=(u1_, u2_, u3_), output=TILE, index=(((((u2_ * 48) + (u1_ * 16)) + u3_) + 48),), value=masked(((0 <= t6) & (t6 < 6)), 5, ((((t7 + (u1_ * 96)) + (u2_ * 16)) + u3_) + -96), by=IN0), blocking=Blocking(order=('u1', 'u2', 'u3'), row='u2', rows=3, column='u3', columns=4, lanes=4, packed=True)),",
      "  Kernel(axes=(u1u3_,), output=TILE, index=((u1u3_ + 336),), value=5, blocking=Blocking(order=('u1u3',), column='u1u3', columns=12, lanes=4, packed=True)),",
      "  Kernel(axes=(x_, k_), output=OUT, index=(((t7 + (x_ * 16)) + k_),), value=min(max(shift(((t20 + (shift(t20, 31, by='floor') & -2)) + RESCALE1[k_]), RESCALE2[k_], by='floor'), -128), 127), instruction='cv.sdotsp.b', blocking=Blocking(order=('k', 'x'), row='x', rows=3, column='k', columns=4, unroll=(1,))),",
      "), private=('tile',))">}> {operator = #nn.plain<"'conv'">, macs = #nn.plain<"82944">, sources = #nn.plain<"('conv_2d_0',)">, tensor = #nn.plain<"'3'">, after = #nn.plain<"()">, live = #nn.plain<"(0, 1, True)">, range = #nn.plain<"(-128, 127)">, sums = #nn.plain<"(-1243765, 1236550)">, loops = #nn.plain<"'y=6 x=6 k=16; ky=3 kx=3 c=16 folded'">, chosen = #nn.plain<"('cv.sdotsp.b, input copied for each y, windows gathered: about 43,776 cycles', 'loops k, x; a block of 3 by 4: about 42,528 cycles')">, refused = #nn.plain<"('cv.sdotsp.b, input copied whole: about 43,781 cycles', 'cv.sdotsp.b, input copied for each y: about 44,544 cycles', 'cv.sdotsp.b, input copied for each y, x: about 57,996 cycles', 'cv.sdotup.b (cv32e40p.py:19): it multiplies u8 by u8; the input is i8 and the weights span -127 to 127', 'cv.sdotup.h (cv32e40p.py:19): it multiplies u16 by u16; the input is i8 and the weights span -127 to 127', 'loops k, x; a block of 3 by 5: about 42,528 cycles', 'loops k, x; a block of 4 by 4: about 42,528 cycles')">, overwritable = #nn.plain<"()">, estimated_cycles = #nn.plain<"43776">} : (tensor<1x6x6x16xsi8, #nn.plain<"((0.019999999552965164,), (5,), None)">>) -> tensor<1x6x6x16xsi8, #nn.plain<"((0.019999999552965164,), (-9,), None)">>
    %2 = "kernel.layer"(%1) <{content = #kernel.body<
      "g_ = axis('g', 16)",
      "u1_ = axis('u1', 6)",
      "u2_ = axis('u2', 6)",
      "TILE = Tensor('tile', (52,), i8, None, (-128, 127))",
      "t4 = (u1_ * 7)",
      "IN0 = Tensor('in0', (576,), i8, None, None)",
      "u2_1 = axis('u2', 7)",
      "y_ = axis('y', 3)",
      "x_ = axis('x', 3)",
      "OUT = Tensor('out', (144,), i8, None, None)",
      "ky_ = axis('ky', 3)",
      "kx_ = axis('kx', 4)",
      "WEIGHTS = Tensor('weights', (16, 3, 3, 1), i8, Blob('8510aa92dc58f3ccebaaf903'), None)",
      "kx_1 = axis('kx', 3)",
      "WEIGHTS1 = Tensor('weights', (16,), i32, Blob('881abe9974395dbdf8a365cf'), None)",
      "RESCALE = Tensor('rescale', (16,), i32, Blob('079170f00ee5e435259bd6ee'), None)",
      "t16 = shift((within(((reduce(ky_, kx_, (TILE[((((y_ * 14) + (ky_ * 7)) + (x_ * 2)) + kx_)] * where((kx_ < 3), WEIGHTS[g_, ky_, min(kx_, 2), 0], 0)), by=('sum', 2, False)) + ((reduce(ky_, kx_1, WEIGHTS[g_, ky_, kx_1, 0], by=('sum', 2, False)) * 9) + WEIGHTS1[g_])) * 4), by=(-360668, 345172)) * RESCALE[g_]), 32, by='floor')",
      "RESCALE1 = Tensor('rescale', (16,), i16, Blob('f1616f0009032b8ad8193f1d'), None)",
      "RESCALE2 = Tensor('rescale', (16,), i8, Blob('ab0e7ef861f31c514e611e83'), None)",
      "Steps(axis=g_, body=(",
      "  Kernel(axes=(u1_, u2_), output=TILE, index=((t4 + u2_),), value=IN0[(((u1_ * 96) + (u2_ * 16)) + g_)], blocking=Blocking(order=('u1', 'u2'), row='u1', rows=2, column='u2', columns=6)),",
      "  Kernel(axes=(u1_,), output=TILE, index=((t4 + 6),), value=-9, blocking=Blocking(order=('u1',), column='u1', columns=6)),",
      "  Kernel(axes=(u2_1,), output=TILE, index=((u2_1 + 42),), value=-9, blocking=Blocking(order=('u2',), column='u2', lanes=4, packed=True)),",
      "  Kernel(axes=(y_, x_), output=OUT, index=((((y_ * 48) + (x_ * 16)) + g_),), value=min(max(shift(((t16 + (shift(t16, 31, by='floor') & -2)) + RESCALE1[g_]), RESCALE2[g_], by='floor'), -128), 127), instruction='cv.sdotsp.b', blocking=Blocking(order=('x', 'y'), row='y', rows=3, column='x', columns=2, unroll=(3, 1))),",
      "), private=('tile',))">}> {operator = #nn.plain<"'conv'">, macs = #nn.plain<"1296">, sources = #nn.plain<"('depthwise_conv_2d_1',)">, tensor = #nn.plain<"'6'">, after = #nn.plain<"((0, 'flow'),)">, range = #nn.plain<"(-128, 127)">, sums = #nn.plain<"(-91103, 85357)">, loops = #nn.plain<"'y=3 x=3 g=16; ky=3 kx=3 folded'">, chosen = #nn.plain<"('cv.sdotsp.b, input copied for each g: about 5,404 cycles', 'loops x, y; a block of 3 by 2, 3 steps unrolled: about 3,644 cycles')">, refused = #nn.plain<"('cv.sdotsp.b, input copied whole, windows gathered: about 5,217 cycles, but +735 bytes of scratch and -193 of flash', 'cv.mac, input copied whole: about 5,829 cycles', 'cv.sdotsp.b, input copied for each y, windows gathered: about 5,967 cycles', 'cv.sdotup.b (cv32e40p.py:19): it multiplies u8 by u8; the input is i8 and the weights span -127 to 127', 'cv.sdotup.h (cv32e40p.py:19): it multiplies u16 by u16; the input is i8 and the weights span -127 to 127', 'loops x, y; a block of 3 by 1, 3 steps unrolled: about 3,852 cycles', 'loops x, y; a block of 2 by 3, 3 steps unrolled: about 3,920 cycles')">, overwritable = #nn.plain<"()">, estimated_cycles = #nn.plain<"5404">} : (tensor<1x6x6x16xsi8, #nn.plain<"((0.019999999552965164,), (-9,), None)">>) -> tensor<1x3x3x16xsi8, #nn.plain<"((0.019999999552965164,), (-2,), None)">>
    func.return %2 : tensor<1x3x3x16xsi8, #nn.plain<"((0.019999999552965164,), (-2,), None)">>
  }
}

{-#
  dialect_resources: {
    builtin: {
      int8_744262baa8d15d6604beab66: "0x01000000592303c5cf8b9485ad502669011b783b220b0f6fc7512c81e55b0e89443b58ad975d860b95cdfbece78882a0832c0726c21d43e2f67f4e7be12f7326573034e460a314385806e0d0ecfc3863936f08dc2c12c1d3381801d742e4d464c4ba371f8d96e155e749d1be4a60958f2cd613a75cf3654c34bb448e12e87fb372981f1466cd672c64b342718dde239b0321436de9f1f974b2008ded721fda7e1a7285f65542e8ffec07bb4994eac83c40366c6eb09ea23a786d2b775f849f5d967b5375dca60479de63e252bbfbd4bc644da46c78c4ed0a28f1a66e318b503baf1d00886d38d0859842a703666dc591ff57209226d8baee5f77a41043c3c6beb663b8baa0a047ca4d165b0e434f900ff4caf4eafe515320367523df950dbc18875971a651e88b69708b18524aea5c549d839bde9c95c22706c67334227149a18a5de890fae2eeeed1fdfe79314683cf7bc5035d2361aa0323d8137e3cd191afc661c650c62b0775116d763f215c7fc010a59b2b8d3752ab2ee56469141036143fb248074006cf97067b8a12f3820b463e7a071777d24cb0dd2c14b229146b1a6276979301000e3ed1ae2ee36e91353ac697d2e57a5fbbf91969a3446c6ac7a11893a292b65e2c227cff8baac32cdcd29d3687f63e02304aba988f14c4b33c4f74fd067d01afc2768c4d26fb5550f11a4328fc6962910c5596e202d4327edd489efc82ec846078975135cd4a764c31d31b4c37baeadd32ebeb0b149d6ce8ad81ef3ecc5ab3a4e434cd52867b8d5881edcf7a2779ea010141026ab1fabf5da43369cbc84417126298c6e46a93f4fa84ee26edce167ba0c96fcc2fda5316652315fd8b9f3624129e534c08c150067fc8da4dacd3e43a414af11d1745a1d23ab4c87ab17f5da810d3fc1c666e96ae32b5d416ad7e2dbadd26d51f71deb3c9030e8725aa2162b24a890e2bb9480feb84a336e83776253e1ccd931dbf9f131ce5217d426c92a7dc17323268a3acd0ab37ea66c9d8cdbd5752cc1661fa67c2ba932285ae14f1b103797b9c41f4f7e556bc163fea259f3ace96ccda250555ed638bd3b2e271a3aae95a835247e48bf83353a92e0e5636425b31e5690e529bae0c3f73975ced73e66bb4d8707c99a6826fd3087d56c4e054ffad711647751c375b7b09132b7bf456c7479d63d722a5db99077cbac547b1acb7140109872cd042559dcc20adeada1d3e31d1164d3b490515f71dcaf6bb01324932adb2e078882ccb0897575ffd47fa3ac2d2a8f4364858b12dc5dfdf131710916f5ae312ab22606d658f8d3cb3b123904aae1b21b1e79e7b02a6503db8d7940e0d8eb1f4923e4635524de6f3cbacc739dd7f142a074cdb1d235d2d190f8ee3d020d11700d702ceb80c7d1d1e1c61e2ed110f7caeeeb6570e95b060f17198c30c84e4fcbdaf6d780065fc758c1a8b046255b727abc0ed6f2cf1b546170027af6accfa13ada5fa841befbd43d41db6d3203724fcc17f6946cb5414c348a714b393eff20382b295478d5eb7d1d602de18e1397da69fc8b43b39117e667bf30ee8c8cf3ebca6260ac4ce5c8bc60f2c13114621216542ac77a771a07b94630910aba24ebf86f4e0f4f991b8c5dbedb94dc8f06d7febe3e3db1c242a4729c596ea156a3cd24b28175ba2fe963ed3466d5bf91f659ef6cb417cfcf435c1d1ab6302c41f82de38762da1283730a416e49e7b2b5782ebaf68ec2ae16f9fa2ed15205ee1733513bb3ea58f3fbf2b10eef4a3ce2ae14072aab130c1db696a6c408dc62270c28733b061bea13bb50778f7ccb9ff413c9e17c0de4e53f4c0605a1aeb4ae5b073d130e178ff12f962520aadd75a79637594ec8392cb14e7e8787f93d948ddfa04a2f3deeae281bf31cc7decdd76b3f64e736e880191ed88c92a58b9e913454b7ed50cbf8239f6fa03a73a97923ce15c5364b20375a856bacdf4fe5a5726f3c6c641def0cc7be8ee5f56a1845e386ce6b800acb3366ec8b35f102c19375b97f752545706c1747037f069cf713a4d38a09ba0741e6bc608e339ad48432a5a7fa2550456e5914aa6f7363b8d11977a04ece77c3dea3aafe6484fc6fe115b2506b3fe89277c1851e5a0e35922c244c0c046cf427f584ea3093f62f8b8d4ee3ca8587ad366a8b07d166bffcac15098971d69bd462fb333cc0418addb343cb3189eb56e1c6d84a19dd5aaf3db2e84f16e5abeb3c665e0a3704ada21ee85cdee7904dea5961a282037a6df04b62ce95df0c47e7c5b021fb4b24f300042ae9402e1bbd4bb12f12786afdef8507e8a8554df68d64fe8925eabf0be62dc138dedacc1a453642501b710a2f6a0a668f5e7ef52fb65c8bab58981aed246de84e71084b1734429fbba0d43cbf1f52b8c224f8f681b40d5ff3d5819810b2ac84446d4c95b3081c5221fcd6721d6c1e2b6e2204afff6b002622962040d9c3567f4124dd855d94346bf2e87402889e95b65dc5c6109a2e12a367f35262e41577f14bb046104786357de5e57ef01219681f31acb6107865a00ae16fa8d153145bc70530deb6cf3d6ff431943e30dd9adf0e360cb7277a825386878cc12ee081121dbc3f5701945889ad7828116fcf81c529841be334e7c572ae3cd50aec7c6357e0c63f160284b8461aad8cb572eab35c72e0b446695279c6b5b72db1d1192010620c294874536a0682eb3e776fe822c76df588c9276d506c23ee1086d52791089a0c9246bad9d53182ed3701f2155ba310f0145c7364ed8be28c06f962ff3de0e69a654eb5b429cb9cb964a05c73e938a2f404c1724b1d8a40f2d86ad10135b3c9499e293abc3e13e84045446ffd4f0101a73593bcb1bc5f78dc5c42691c98bb20dc3af3f93a26a77a65099f678f82b693a87109f92515757ebeee558a3679dd20683128105af1d02600601dfe121c2bbcf0b10f44ba3f1338bacb05e9818d60f2f4c172629baf4719ca4cc040334ffc2bf2a537cef44581ac4a2711c9deb450086c8bdf05edbda606e866ec34db0e6f25b78f50fa1905a7551b6a30a5d6905eb3e68c510b74e59c51abba68adedb5c37f8b8d6a0d7ee5363f4cb726dd05941e5c99644f285a5a24ec31b5eecd3bdfc4f9c4e1161997ca5d84d12bf6590081a77a6aa8e9c5408e6bb5dfb3efbb4aa9686ac23ff2bdcc5555cf85f0e35e38541fd30db2f774553e60b9f6b5104d90f31797dd233756820848c1a9c997f5fd4750f8928a2da557c30cd7b84413118c20abe833b48bae26e9c",
      int32_05528c5cfd16884c6da3ef82: "0x010000008001000088fdffff3e02000010050000c3f9ffff42ffffffd6f9ffff870400009100000093060000c9ffffff4a0600008c040000c2040000930300003bfdffff",
      int32_8a4023b2c40bbaf33fbb8ea8: "0x010000000091f2678079625680efce6d00a39b6680b507420087406780df356e00cc9f7300c1d67000f09642000f204e00416a6500cbcf458043737700e62c460024cf48",
      int32_d0f352ea3072c690ff6e6d43: "0x0100000001bcffff01bcffff01bcffff0178ffff01bcffff01bcffff01bcffff0178ffff01bcffff01deffff01bcffff01bcffff01deffff01bcffff01bcffff01deffff",
      int8_679e9a1c758af8ef0b384e7d: "0x010000000b0b0b0c0b0b0b0c0b0a0b0b0a0b0b0a",
      int8_8510aa92dc58f3ccebaaf903: "0x01000000bc4773f9695ed7fe7f6959b9cf8fd534d9156660a0c0200ef48adfa88134e0bdd93210edaecc9897a91a7dab1ac36351320c75f079288e18cc340acf1a464925d6bfd160aa5548086c671c2a274be336833f1e5c082897d3fbeba1874d1b04f8f5d1488d6fae271bce1fb3da6650452b15d118c4ccc590fb4989240ac58b4e79221a26ddb134afdf0ca2cbffc5938b7b",
      int32_881abe9974395dbdf8a365cf: "0x0100000056f8ffff1a030000c10700001e050000a8030000b200000093faffff7602000071fdffffdcfdffff6c0700002dfbffff1507000014030000f70000003bf8ffff",
      int32_079170f00ee5e435259bd6ee: "0x01000000000f3b7280b85a688004074780bd577e004244400071b440008d67538092ed658042134700de86510000ac428035954800dce17980138a4b805c8462000b5d7f",
      int16_f1616f0009032b8ad8193f1d: "0x0100000001fa01fa01fd01fa81fe01fd01fd01fa81fe01fd81fe81fe01fd01fd01fd01fd",
      int8_ab0e7ef861f31c514e611e83: "0x010000000a0a090a0809090a0809080809090909"
    }
  }
#-}
